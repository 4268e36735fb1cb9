# The released code runs this app too, so it uses nothing newer.
name: upgrade
language: en
chat: main
rag: {rerank_model: false}

memory:
  preference_v1:
    schema: {type: object, properties: {topic: {type: string}, value: {type: string}}, required: [topic, value]}
    key: [topic]

roles:
  agent: {instructions: You help., memory: [preference_v1], tools: [refund]}

flows:
  # A message's metadata picks the branch that answers it.
  main:
    nodes:
      agent: {role: agent}
      check: {review: adjusters, with: {amount: 300}, editable: [amount]}
      details:
        ask: Payee
        model: false
        questions: {account: "Which account?", day: "Which day?"}
      paid: {tool: pay, with: {tag: form, amount: "{{ check.values.amount }}"}}
      thanks: {reply: "Paid {{ paid }} to {{ details.account }} on {{ details.day }}."}
      filed: {start: claim, with: {tag: background, amount: 75}}
      wait_for_it: {reply: Filed.}
    edges:
      - {from: input, to: agent, when: input.metadata.branch is undefined}
      - {from: input, to: check, when: "input.metadata.get('branch') == 'form'"}
      - {from: check, to: details}
      - {from: details, to: paid}
      - {from: paid, to: thanks}
      - {from: input, to: filed, when: "input.metadata.get('branch') == 'background'"}
      - {from: filed, to: wait_for_it}

  claim:
    nodes:
      check: {review: adjusters, with: {amount: "{{ input.amount }}"}}
      paid: {tool: pay, with: {tag: "{{ input.tag }}", amount: "{{ check.values.amount }}"}}
      told: {reply: "Your claim of {{ paid }} is paid."}
    edges: [{from: input, to: check}, {from: check, to: paid}, {from: paid, to: told}]
    output: "{{ paid }}"

  large_claim:
    nodes:
      check: {review: directors, approvals: 2, with: {amount: "{{ input.amount }}"}, editable: [amount]}
      paid: {tool: pay, with: {tag: two approvals, amount: "{{ check.values.amount }}"}}
    edges: [{from: input, to: check}, {from: check, to: paid}]
    output: "{{ paid }}"

  delayed:
    nodes:
      deposit: {tool: pay, with: {tag: before timer, amount: 10}}
      delay: {wait: 12s}
      rest: {tool: pay, with: {tag: after timer, amount: "{{ deposit * 9 }}"}}
    edges: [{from: input, to: deposit}, {from: deposit, to: delay}, {from: delay, to: rest}]
    output: "{{ deposit + rest }}"

  reserve:
    nodes:
      call: {tool: reserve}
    edges: [{from: input, to: call}]
    output: "{{ call }}"

  wire:
    nodes:
      call: {tool: wire}
    edges: [{from: input, to: call}]
    output: "{{ call }}"
