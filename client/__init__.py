"""A Python client of the gateway."""
