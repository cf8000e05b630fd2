"""Corrects a model for how the market has moved since it was trained."""
