"""Conversations and runs, with all that they record."""
