"""The Temporal worker, and the stack that `perdure dev` runs."""
