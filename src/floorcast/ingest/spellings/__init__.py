"""Reads cells as people and their tools spell them."""
