"""The activities that workflows call."""
