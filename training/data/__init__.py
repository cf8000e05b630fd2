"""From a log to hashed rows on disk."""
