"""The wire contract, and the Python stubs generated from it."""
