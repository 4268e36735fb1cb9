"""What Perdure fetches on first use, and keeps in its cache."""
