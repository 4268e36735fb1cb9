name: recall
chat: helper
language: en

models:
  default: {context_window: 4000}
  small: {model: small}

entities:
  order_id: {pattern: '\b[A-Z]\d{4}\b'}

intents:
  topics:
    examples:
      billing: [My invoice is wrong, I was charged twice, Where is my receipt]
      shipping: [Where is my parcel, The delivery is late, Track my order]

memory:
  preference_v1:
    schema: {type: object, properties: {topic: {type: string}, value: {type: string}}, required: [topic, value]}
    key: [topic]
  preference_v2:
    schema: Preference
    key: [about]
    migrate: {from: preference_v1, with: {about: "{{ old.topic }}", likes: "{{ old.value }}"}}
  fact_v1:
    scope: tenant
    schema: {type: object, properties: {text: {type: string}, kind: {type: string}, size: {type: integer}}, required: [text]}
    index: [kind]
    meaning: [text]
    rules: {size: size is none or size < 100}
  habit_v1:
    scope: role
    schema: {type: object, properties: {name: {type: string}, how: {type: string}}}
    key: [name]
  passing_v1: {schema: {type: object, properties: {text: {type: string}}}, expires: 1s}
  secret_v1: {schema: {type: object, properties: {text: {type: string}}}, permission_level: 3}

roles:
  helper:
    instructions: You help.
    memory: [preference_v1, habit_v1]
    tools: [get_order, note_preference, remember_preference, long_report]
  greeter:
    instructions: "{% for p in memory.preference_v1 %}They like {{ p.value }}. {% endfor %}Greet them."
    memory: [preference_v1]
  judge:
    instructions: You decide.
    output: {type: object, properties: {ok: {type: boolean}, why: {type: string}}, required: [ok]}

flows:
  sort:
    nodes:
      intent: {classify: topics, text: "{{ input.text }}"}
    edges: [{from: input, to: intent}]
    output: "{{ intent.intent }}"
  limit:
    nodes:
      pay: {reply: Paid.}
      hold: {reply: Held.}
    edges:
      - {from: input, to: pay, when: input.amount <= 500}
      - {from: input, to: hold, when: 500 < input.amount}
    output: "{{ 'pay' if pay else 'hold' }}"
  note:
    nodes:
      keep: {remember: fact_v1, with: {text: "{{ input.text }}", size: "{{ input.size }}"}}
      find: {recall: fact_v1, query: "{{ input.text }}", top_k: 1}
    edges: [{from: input, to: keep}, {from: keep, to: find}]
    output: "{{ find.results[0].data.text }}"
