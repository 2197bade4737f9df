"""Choosing the model, its structure and K."""
