name: storefront
language: en
handover: {queue: support}
roles:
  clerk:
    instructions: You help the shop's customers.
    knowledge_scope: ^/
    tools: [search_knowledge, cancel_booking, refund]
