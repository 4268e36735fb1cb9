# Publishing replaces "edition-0", so each prompt, reply and payment names the version that made it.
name: promises
language: en
chat: counter
handover: {queue: helpdesk, due: 30d}
roles:
  teller: {instructions: You are the teller of edition-0., permission_level: 4, tools: [secret_1, secret_2, secret_4]}
flows:
  # The first word of a message picks the branch.
  counter:
    nodes:
      check:
        review: adjusters
        with: {tag: "{{ input.metadata.about }}", amount: 820}
        editable: [amount]
        approvals: 2
      account:
        ask: {type: object, properties: {number: {type: integer}}, required: [number]}
        model: false
      refund:
        tool: pay
        with: {tag: "{{ check.values.tag }}", amount: "{{ check.values.amount }}", edition: edition-0}
      charge:
        tool: pay
        with: {tag: "{{ input.metadata.tag }}", amount: 5, edition: edition-0, mode: "{{ input.metadata.mode }}"}
      offer: {tool: pay_if_agreed, with: {tag: "{{ input.metadata.tag }}", amount: 5, edition: edition-0}}
      errand: {start: errand, with: {tag: "{{ input.metadata.tag }}", mode: "{{ input.metadata.mode }}"}}
      teller: {role: teller}
      shrug: {reply: Nothing asked for that number.}
    edges:
      - {from: input, to: check, when: input.content.startswith('refund')}
      - {from: check, to: account}
      - {from: account, to: refund}
      - {from: input, to: charge, when: input.content.startswith('charge')}
      - {from: input, to: offer, when: input.content.startswith('offer')}
      - {from: input, to: errand, when: input.content.startswith('errand')}
      - {from: input, to: teller, when: input.content.startswith('talk')}
      - {from: input, to: shrug, when: input.content.startswith('7')}

  errand:
    public: true
    subscribes: [errand.asked]
    nodes:
      hold: {tool: reserve, with: {tag: "{{ input.tag }}"}}
      check: {review: managers, with: {tag: "{{ input.tag }}", amount: 820}, editable: [amount]}
      paid:
        tool: pay
        with: {tag: "{{ input.tag }}", amount: "{{ check.values.amount }}", edition: edition-0, mode: "{{ input.mode }}"}
      done: {reply: "Done for {{ input.tag }}."}
    edges:
      - {from: input, to: hold}
      - {from: hold, to: check}
      - {from: check, to: paid}
      - {from: paid, to: done}

  power:
    public: true
    nodes: {raised: {reply: "{{ input.base ** input.exponent }}"}}
    edges: [{from: input, to: raised}]
