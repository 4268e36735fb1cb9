"""A run as a whole: how it is accepted, waits, is steered, and ends."""
