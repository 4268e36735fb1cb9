"""The agents that tests have put in place, by name, and what their tools did."""

AGENTS = {}
DONE = []
