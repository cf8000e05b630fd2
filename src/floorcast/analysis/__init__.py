"""Queries on the store: what floors do today, and what new ones earned."""
