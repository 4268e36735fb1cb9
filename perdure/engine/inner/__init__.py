"""Inner calls: those that a tool makes through its context, to a model or to another tool.

Each is recorded beside the tool's step. A tool that runs again from its start is given the recorded answers.
"""
