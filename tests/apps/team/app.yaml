name: team
chat: lead
messages: {max_hops: 5}
limits: {workspace_mb: 1}

roles:
  lead:
    instructions: You are lead.
    permission_level: 2
    delegates: [clerk, chief, ring_a]
    handoffs: [chief]
    publishes: [refund.*]
  clerk: {instructions: You are clerk., permission_level: 2, tools: [pay, whoami], workspace: true}
  chief: {instructions: You are chief., permission_level: 4, tools: [wire], handoffs: [lead]}
  ring_a: {instructions: You are ring_a., delegates: [ring_b]}
  ring_b: {instructions: You are ring_b., delegates: [ring_c]}
  ring_c: {instructions: You are ring_c., delegates: [ring_a]}
  writer: {instructions: You are writer.}
  critic: {instructions: You are critic.}
  chair: {instructions: You are chair.}
  auditor: {instructions: You are auditor., subscribes: [refund.*]}
  planner: {instructions: You are planner., tools: [whoami, note], plan: managers}
  coder: {instructions: You are coder., sandbox: {timeout: 3s, memory_mb: 600}, skills: true, proposes_skills: true}
  guarded: {instructions: You are guarded., tools: [whoami, note], middleware: [outer, redact, inner]}

flows:
  chain:
    nodes: {work: {pipeline: [writer, critic, writer]}}
    edges: [{from: input, to: work}]
    output: "{{ work }}"
  dialogue:
    nodes: {talk: {group: [writer, critic], until: "'agreed' in last.content", max_turns: 6}}
    edges: [{from: input, to: talk}]
    output: "{{ talk }}"
  meeting:
    nodes: {talk: {group: [writer, critic], moderator: chair}}
    edges: [{from: input, to: talk}]
    output: "{{ talk }}"
  ledger:
    subscribes: [refund.v2]
    input: {type: object, properties: {amount: {type: number}}, required: [amount]}
    nodes: {told: {reply: "Booked {{ input.amount }} from {{ caller.message.sender }}."}}
    edges: [{from: input, to: told}]
  echo:
    subscribes: [ping]
    nodes: {again: {publish: ping}}
    edges: [{from: input, to: again}]
