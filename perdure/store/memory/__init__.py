"""Remembered records, their snapshots, and corrections."""
