"""Traces, metrics and logs, and keeping secrets out of all three."""
