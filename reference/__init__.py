"""Writes the pages of docs/ that come from the code. Run it with `python -m reference`."""
