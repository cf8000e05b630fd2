DECISION_COLUMNS: tuple[str, ...]
