"""Whether the facts of real documents stand whole in one passage."""
