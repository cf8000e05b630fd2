"""Results as words, tables, charts and pages."""
