"""The customer's consent to a tool call.

The runtime asks, and holds the exact arguments. The question ends its turn, as an `ask` does. Only the very next
message of the same conversation can agree, and the turn of that message then makes the call, once.
"""
