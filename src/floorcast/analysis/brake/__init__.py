"""Pauses a model that is losing to control."""
