"""The Python API: train, load and price."""
