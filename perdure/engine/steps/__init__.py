"""What every step has in common: its context, its claim, and recording its result."""
