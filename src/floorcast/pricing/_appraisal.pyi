APPRAISAL_COLUMNS: tuple[str, ...]
