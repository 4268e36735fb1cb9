"""Calling tools, so that no effect happens twice and each can be undone."""
