"""A table of results, the same in the terminal and in a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

MISSING = "n/a"
# Cents are shown below this amount.
SMALL_MONEY = 1000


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


def money(amount: float | None, sign: Literal["+", ""] = "", like: float | None = None) -> str:
    """An amount, without its currency. It has cents if it, or the one it is `like`, is small."""
    decimals = 2 if abs(like or amount or 0) < SMALL_MONEY else 0
    return cell(amount, f"{sign}z,.{decimals}f")


def points(difference: float | None, sign: Literal["+", ""] = "+") -> str:
    """A difference between two percentages, without its unit."""
    return cell(difference and 100 * difference, f"{sign}z.1f")


def listed(words: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def duration(days: float) -> str:
    for unit, length in (("day", 1), ("hour", 1 / 24), ("minute", 1 / 1440)):
        if days >= 0.99 * length:
            count = round(days / length, 1 if days < 10 * length else 0)
            return f"{count:,g} {unit}{'s' * (count != 1)}"
    return "under a minute"


def segment_name(value: str | None) -> str:
    return "(all others)" if value is None else value or "(not given)"
