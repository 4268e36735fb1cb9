"""The knowledge base: its documents, and searching them."""
