"""From the bytes of users' files to their text."""
