"""Pauses a model that is losing to control, and walks back floors that lose once settled."""
