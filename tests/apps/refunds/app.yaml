name: refunds
chat: front
handover: {queue: desk}
entities:
  order: {pattern: 'A\d+'}

roles:
  agent: {instructions: Help., tools: [refund, hold, wire, exchange], delegates: [clerk]}
  clerk: {instructions: Refund., tools: [refund]}
  writer: {instructions: Write.}

flows:
  front:
    as: agent
    nodes:
      agent: {role: agent}
      hello: {reply: Hello.}

      held: {tool: hold, with: {order: "{{ entities.order }}"}}
      check:
        review: desk
        with: {order: "{{ entities.order }}"}
        notice: {en: A supervisor is looking at it., zh: 主管正在查看。}
      paid: {tool: refund, with: {order: "{{ entities.order }}", amount: 5}}
      done: {reply: "Refunded {{ paid }}."}
      other_way: {reply: Paid another way.}

      hurried: {review: desk, due: 3s, remind: 1s}
      late: {reply: Too late.}

      name: {ask: {type: object, properties: {nights: {type: integer}}, required: [nights]}, model: false}
      booked: {reply: "{{ name.nights }} nights."}
      swap: {tool: exchange, with: {order: A9}}

      inner: {flow: checked, with: {order: "{{ entities.order }}"}}
      words: {role: writer}
    edges:
      - {from: input, to: agent, when: "'role' not in input.metadata"}
      - {from: input, to: hello, when: "'role' in input.metadata and 'Refund' not in input.content and input.content not in ['Book', 'Swap']"}
      - {from: input, to: name, when: "input.content == 'Book'"}
      - {from: input, to: swap, when: "input.content == 'Swap'"}
      - {from: name, to: booked}
      - {from: input, to: held, when: "input.metadata.get('role') == 'desk' and 'Refund and hold' in input.content"}
      - {from: input, to: check, when: "input.metadata.get('role') == 'desk' and 'Refund A' in input.content"}
      - {from: input, to: hurried, when: "input.metadata.get('role') == 'hurried' and 'Refund' in input.content"}
      - {from: input, to: inner, when: "input.metadata.get('role') == 'nested' and 'Refund' in input.content"}
      - {from: held, to: check}
      - {from: check, to: paid}
      - {from: check, to: other_way, outcome: error}
      - {from: paid, to: done}
      - {from: hurried, to: late, outcome: rejected}
      - {from: inner, to: words}

  checked:
    as: agent
    nodes:
      paid: {tool: refund, with: {order: "{{ input.order }}", amount: 500}}
    edges: [{from: input, to: paid}]
