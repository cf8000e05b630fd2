"""Scores a model on a log."""
