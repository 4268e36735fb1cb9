"""What an app is, as data, and the checker. Nothing here does I/O."""
