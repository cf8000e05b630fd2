"""Google Ad Manager."""
