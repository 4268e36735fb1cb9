"""From a file to chunks with vectors."""
