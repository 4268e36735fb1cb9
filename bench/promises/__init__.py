"""A seeded state machine that holds the real service to its eight promises."""
