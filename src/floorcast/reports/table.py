"""A table of results, the same in the terminal and in a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

MISSING = "n/a"


@dataclass(frozen=True)
class Table:
    """Cells are plain text. The first `text_columns` align left, and the others right."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1


def cell(value: float | None, spec: str = ".3f") -> str:
    """A number in a format such as `+.1%`, or a mark that there is none."""
    return format(value, spec) if value is not None and math.isfinite(value) else MISSING
