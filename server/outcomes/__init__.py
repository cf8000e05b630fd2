"""Takes reported outcomes."""
