"""From an impression's fields to hashes and embedding indices."""
