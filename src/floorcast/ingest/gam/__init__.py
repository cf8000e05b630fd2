"""Translates Google Ad Manager's files."""
