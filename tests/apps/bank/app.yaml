name: bank
chat: counter
limits:
  tenants: {thrifty: {tokens: 60/d}}
models:
  hurried: {timeout: 1s, retries: 0}
memory:
  note_v1: {schema: {type: object, properties: {text: {type: string}}, required: [text]}}
roles:
  teller: {instructions: You are teller., permission_level: 4, tools: [balance, vault, rates, pay]}
  hurried: {instructions: You are hurried., model: hurried}
  assessor:
    instructions: You are assessor.
    output: {type: object, properties: {risk: {type: string}}, required: [risk]}
flows:
  # The first word of a message picks the branch.
  counter:
    nodes:
      check: {review: adjusters, with: {amount: 820}}
      account: {ask: &account {type: object, properties: {number: {type: integer}}, required: [number]}, model: false}
      refund: {tool: pay, with: {tag: "{{ input.content }}", amount: "{{ check.values.amount }}"}}

      survey: {ask: *account, model: false}
      thanks: {reply: "Noted {{ survey.number }}."}

      hold: {tool: reserve, with: {tag: "{{ input.content }} hold"}}
      deposit: {tool: pay, with: {tag: "{{ input.content }} deposit", amount: 1}}
      fees: {flow: payment, with: {tag: "{{ input.content }} fees", amount: 2}}
      seat: {ask: *account, model: false}
      issue: {tool: pay, with: {tag: "{{ input.content }} issue", amount: 3, mode: refuse_first}}

      assess: {role: assessor}
      details: {ask: *account, model: false}

      errand: {start: errand, with: {tag: "{{ input.content }}"}}
      broken: {reply: "{{ input.metadata.secret_field }}"}
      hurried: {role: hurried}
      teller: {role: teller}
    edges:
      - {from: input, to: check, when: input.content.startswith('refund')}
      - {from: check, to: account}
      - {from: account, to: refund}
      - {from: input, to: survey, when: input.content.startswith('survey')}
      - {from: survey, to: thanks}
      - {from: input, to: hold, when: input.content.startswith('book')}
      - {from: hold, to: deposit}
      - {from: deposit, to: fees}
      - {from: fees, to: seat}
      - {from: seat, to: issue}
      - {from: input, to: assess, when: input.content.startswith('assess')}
      - {from: assess, to: details}
      - {from: input, to: errand, when: input.content.startswith('errand')}
      - {from: input, to: broken, when: input.content.startswith('broken')}
      - {from: input, to: hurried, when: input.content.startswith('hurry')}
      - {from: input, to: teller, when: input.content.startswith('talk')}

  payment:
    public: true
    nodes: {paid: {tool: pay, with: "{{ input }}"}}
    edges: [{from: input, to: paid}]
    output: "{{ paid.receipt }}"

  claim:
    nodes:
      check: {review: "adjusters", with: {amount: "{{ input.amount }}"}, editable: [amount], approvals: 2}
      paid: {tool: pay, with: {tag: "{{ input.tag }}", amount: "{{ check.values.amount }}"}}
    edges: [{from: input, to: check}, {from: check, to: paid}]

  lenient_claim:
    nodes:
      check: {review: adjusters, with: {amount: 820}, editable: [amount], approvals: 2, due: 2s, default: approve}
      paid: {tool: pay, with: {tag: "{{ input.tag }}", amount: "{{ check.values.amount }}"}}
    edges: [{from: input, to: check}, {from: check, to: paid}]

  wire:
    nodes: {wired: {tool: wire, with: "{{ input }}"}}
    edges: [{from: input, to: wired}]

  errand:
    nodes:
      hold: {tool: reserve, with: {tag: "{{ input.tag }} hold"}}
      paid: {tool: pay, with: {tag: "{{ input.tag }}", amount: 5}}
      credited: {tool: credit, with: {tag: "{{ input.tag }} credit"}}
      check: {review: managers}
    edges: [{from: input, to: hold}, {from: hold, to: paid}, {from: paid, to: credited}, {from: credited, to: check}]
    output: {internal_score: 17}

  second_try:
    nodes:
      first: {tool: pay, with: {tag: "{{ input.tag }}", amount: 9, mode: refuse_first}}
    edges: [{from: input, to: first}]

  nap:
    nodes:
      hold: {tool: reserve, with: {tag: "{{ input.tag }} hold"}}
      rest: {wait: 3s}
      paid: {tool: pay, with: {tag: "{{ input.tag }}", amount: 4}}
    edges: [{from: input, to: hold}, {from: hold, to: rest}, {from: rest, to: paid}]

  transfer:
    nodes: {moved: {tool: transfer, with: "{{ input }}"}}
    edges: [{from: input, to: moved}]

  ping:
    nodes: {answered: {tool: rates}}
    edges: [{from: input, to: answered}]

  poison:
    nodes: {swallowed: {tool: poison, with: "{{ input }}"}}
    edges: [{from: input, to: swallowed}]

  fetch:
    public: true
    nodes: {fetched: {tool: read_upload, with: "{{ input }}"}}
    edges: [{from: input, to: fetched}]
    output: "{{ fetched }}"
