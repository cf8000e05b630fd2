"""A market whose bidders learn from day to day, and pace budgets."""
