"""Credentials and the audit log."""
