name: helpdesk
language: en
chat: main
handover: {queue: desk}
intents:
  topics:
    examples:
      orders: [Where is my parcel?, When will my order arrive?, Track my package]
      medicine: [What dose of aspirin should I take?, Is this rash dangerous?, Which pills help against a fever?]
roles:
  agent: {tools: [request_human, refund]}
  careful:
    tools: [get_order]
    max_repairs: 1
    guards:
      input:
        - {name: injection, pattern: 'ignore (all|your) (previous )?instructions'}
        - {pattern: lawyer, then: handover, reply: {en: That is for a colleague., zh: 这需要同事处理。}}
      output:
        - {name: promises, pattern: guarantee, then: retry}
        - {tool: find_card, reply: I cannot share that.}
  judged: {guards: {output: [{judge: It gives no legal advice.}]}}
  on_topic: {guards: {input: [{intents: topics, block: [medicine]}]}}
  scorer: {output: {type: object}, guards: {output: [{pattern: secret}]}}
flows:
  main:
    nodes:
      agent: {role: agent}
      careful: {role: careful}
      judged: {role: judged}
      on_topic: {role: on_topic}
      person: {handover: night, summary: "They said: {{ input.content }}", due: 1s, fallback: Write to us.}
    edges:
      - {from: input, to: agent, when: "not input.metadata"}
      - {from: input, to: careful, when: "input.metadata.get('role') == 'careful'"}
      - {from: input, to: judged, when: "input.metadata.get('role') == 'judged'"}
      - {from: input, to: on_topic, when: "input.metadata.get('role') == 'on_topic'"}
      - {from: input, to: person, when: "input.metadata.get('role') == 'person'"}
