name: models
chat: main
timezone: Asia/Tokyo
models:
  chat: &model {api: chat, retries: 1, price: {input: 2, cached_input: 0.2, output: 8}}
  responses: {<<: *model, api: responses}
  anthropic: {<<: *model, api: anthropic}
roles:
  chat: &role {model: chat, instructions: You help., tools: [get_order, refund, photo]}
  responses: {<<: *role, model: responses}
  anthropic: {<<: *role, model: anthropic}
  chat_judge: &judge {model: chat, output: Verdict}
  responses_judge: {<<: *judge, model: responses}
  anthropic_judge: {<<: *judge, model: anthropic}
  reader: {model: chat, input: Filed, instructions: Read it.}
  clerk: {model: chat, workspace: true}
flows:
  main:
    nodes: {chat: {role: chat}, responses: {role: responses}, anthropic: {role: anthropic}, clerk: {role: clerk}}
    edges:
      - {from: input, to: chat, when: "input.metadata.get('role', 'chat') == 'chat'"}
      - {from: input, to: responses, when: "input.metadata.get('role') == 'responses'"}
      - {from: input, to: anthropic, when: "input.metadata.get('role') == 'anthropic'"}
      - {from: input, to: clerk, when: "input.metadata.get('role') == 'clerk'"}
