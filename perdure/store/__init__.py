"""The SQL records and the files. The store is the truth; Temporal and the indexes follow it."""
