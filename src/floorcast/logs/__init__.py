"""The auction log: its schema, and reading and writing it."""
