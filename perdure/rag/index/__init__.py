"""The search indexes, and keeping them in step with the store."""
