name: turn
chat: support
roles:
  assistant:
    instructions: You help customers with their orders.
    tools: [get_order]
flows:
  support:
    nodes:
      intent: {tool: find_intent, with: {text: "{{ input.content }}"}}
      search: {tool: find_passages, with: {text: "{{ input.content }}"}}
      answer: {role: assistant, with: {intent: "{{ intent }}", passages: "{{ search }}"}}
    edges:
      - {from: input, to: intent}
      - {from: intent, to: search}
      - {from: search, to: answer}
