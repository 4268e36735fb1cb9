"""Uploaded files, workspaces, and what is still to be purged."""
