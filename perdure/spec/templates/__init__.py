"""Templates and conditions, and the limits on evaluating them."""
