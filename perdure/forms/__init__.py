"""Reading typed values out of what people write, for the `ask` node."""
