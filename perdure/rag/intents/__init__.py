"""Classifying what a message asks for."""
