"""Measuring retrieval, intents and answers on labelled data."""
