"""Calls to the services that the operator named. No address ever comes from a model, a user or a remote."""
