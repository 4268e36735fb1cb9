name: payroll
chat: desk
roles:
  agent: {instructions: You are agent., tools: [refund], delegates: [billing]}
  billing: {instructions: You are billing., description: Pays and refunds., tools: [pay, refund]}
flows:
  desk:
    nodes:
      held: {tool: hold}
      deposit: {tool: pay, with: {to: deposit, amount: 50}}
      account: {ask: {type: object, properties: {number: {type: integer}}, required: [number]}, model: false}
      slow: {tool: slow_payment}
      agent: {role: agent}
    edges:
      - {from: input, to: held, when: input.content == 'book'}
      - {from: held, to: deposit}
      - {from: deposit, to: account}
      - {from: input, to: slow, when: input.content == 'slow'}
      - {from: input, to: agent, when: input.content.startswith('Refund')}

  batch:
    nodes:
      check: {review: clerks, with: {lines: "{{ input.lines }}"}, editable: [lines]}
      paid: {tool: pay, for_each: "{{ check.values.lines }}", concurrency: 1, with: "{{ item }}"}
    edges: [{from: input, to: check}, {from: check, to: paid}]

  payment:
    subscribes: [pay.due]
    nodes: {paid: {tool: pay, with: "{{ input }}"}}
    edges: [{from: input, to: paid}]

  # In each, `first` is done before the tool refuses `second`.
  by_tool:
    nodes:
      check: &check {review: clerks, with: {first: 1, second: 9000}, editable: [first, second]}
      first: {tool: pay, with: &first {to: first, amount: "{{ check.values.first }}"}}
      second: &second {tool: pay, with: {to: second, amount: "{{ check.values.second }}"}}
    edges: &in_turn [{from: input, to: check}, {from: check, to: first}, {from: first, to: second}]
  by_start:
    nodes: {check: *check, first: {start: payment, with: *first}, second: *second}
    edges: *in_turn
  by_publish:
    nodes: {check: *check, first: {publish: pay.due, with: *first}, second: *second}
    edges: *in_turn
  by_flow:
    nodes: {check: *check, first: {flow: payment, with: *first}, second: *second}
    edges: *in_turn

  assessment:
    nodes: {check: *check}
    edges: [{from: input, to: check}]
    output: "{{ check.values }}"
  assessed:
    nodes:
      agreed: {flow: assessment}
      paid: {tool: pay, with: {to: second, amount: "{{ agreed.second }}"}}
    edges: [{from: input, to: agreed}, {from: agreed, to: paid}]
