name: airline
chat: main
roles:
  agent: {public: true, tools: [cancel_booking, upgrade, hold_seat, quick_cancel], delegates: [clerk]}
  clerk: {tools: [cancel_booking]}
flows:
  main:
    nodes:
      agent: {role: agent}
      cancel: {tool: cancel_booking, with: {code: "{{ input.content.split()[1] }}"}}
      done: {reply: "Cancelled {{ cancel }}."}
      address: {reply: "We are at 1 Main Street."}
    edges:
      - {from: input, to: agent, when: "input.metadata.get('role') == 'agent'"}
      - {from: input, to: cancel, when: "not input.metadata and input.content.startswith('cancel ')"}
      - {from: input, to: address, when: "not input.metadata and not input.content.startswith('cancel ')"}
      - {from: cancel, to: done}
