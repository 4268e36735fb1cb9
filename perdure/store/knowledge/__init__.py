"""Documents, their chunks, and the jobs that index them."""
