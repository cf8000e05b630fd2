"""Finds files, and splits each format into cells."""
