name: hello
roles:
  assistant:
    instructions: You help customers with their orders.
    tools: [get_order]
