"""Explaining what a run decided, correcting it, and learning from that."""
