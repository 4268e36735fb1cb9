"""The types of what a run records and sends: messages, steps, events, results and decisions."""
