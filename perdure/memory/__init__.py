"""What outlives a turn: records, the entities of a conversation, and what corrections teach."""
