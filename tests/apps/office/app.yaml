name: office
flows:
  pay:
    public: true
    input:
      type: object
      required: [payee, amount]
      properties:
        payee: {type: string}
        amount: {type: number, minimum: 1}
        due_on: {type: string, format: date}
        urgent: {type: boolean}
    nodes:
      paid: {tool: transfer, with: {payee: "{{ input.payee }}", amount: "{{ input.amount }}"}}
    edges: [{from: input, to: paid}]
    output: "{{ input }}"

  guarded:
    nodes:
      paid: {flow: pay, with: "{{ input }}"}
    edges: [{from: input, to: paid}]
    output: "{{ paid.amount }}"
    finally: tidy

  tidy:
    nodes:
      noted: {tool: note, with: {text: "{{ input.input.payee }} {{ input.status }} {{ input.output }} {{ input.error and input.error.code }}"}}
    edges: [{from: input, to: noted}]

  later:
    nodes:
      pause: {wait: "{{ input.until }}"}
    edges: [{from: input, to: pause}]
