"""Deleting conversations and erasing users."""
