"""What happens to a run: how it begins, asks for consent, has effects and ends."""
