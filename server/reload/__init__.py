"""Applies new models, settings and pauses to a running worker."""
