"""Knowledge and intents: chunking, embedding, indexes, search and classification."""
