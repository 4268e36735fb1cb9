"""The APIs by which models are asked.

Chat Completions is the common form: prompts, middleware and plugins all use it. The module of each other API translates
a request out of that form, and the server's events back into it.
"""
