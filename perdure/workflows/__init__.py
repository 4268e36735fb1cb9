"""Deterministic code. It decides on recorded step results alone."""
