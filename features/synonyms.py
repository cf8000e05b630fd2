"""Different names for one value, such as `United States`, `USA` and `US`."""


def synonyms() -> dict[str, dict[str, str]]:
    """For each column, the canonical name of every other name. All are in lower case."""
    return {}
