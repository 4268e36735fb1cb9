"""Remembered records, and snapshots of them."""
