"""Conversations and runs: beginning, reading, following and steering them."""
