LIMIT_COLUMNS: tuple[str, ...]
