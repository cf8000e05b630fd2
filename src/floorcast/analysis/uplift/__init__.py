"""Measures live arms against control, and pauses a model that loses."""
