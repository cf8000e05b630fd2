"""Amounts, times and names, as every report writes them."""

from collections.abc import Sequence
from typing import Literal

from floorcast.reports.table import cell

# Cents are shown below this amount.
SMALL_MONEY = 1000
NEARLY_A_WEEK = 6.5
IMMEDIATE = (
    "These are immediate figures. Bidders that learn from past floors can undo a gain or repay a "
    "loss, and only `floorcast uplift` measures that."
)


def money(amount: float | None, sign: Literal["+", ""] = "", like: float | None = None) -> str:
    """An amount, without its currency. It has cents if it, or the one it is `like`, is small."""
    decimals = 2 if abs(like or amount or 0) < SMALL_MONEY else 0
    return cell(amount, f"{sign}z,.{decimals}f")


def points(difference: float | None, sign: Literal["+", ""] = "+") -> str:
    """A difference between two percentages, without its unit."""
    return cell(difference and 100 * difference, f"{sign}z.1f")


def listed(words: Sequence[str], most: int | None = None) -> str:
    """`a, b and c`, or `a, b and 5 more`."""
    if most and len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def duration(days: float) -> str:
    for unit, length in (("day", 1), ("hour", 1 / 24), ("minute", 1 / 1440)):
        if days >= 0.99 * length:
            count = round(days / length, 1 if days < 10 * length else 0)
            return f"{count:,.10g} {unit}{'s' * (count != 1)}"
    return "under a minute"


def segment_name(value: str | None) -> str:
    return "(all others)" if value is None else value or "(not given)"


def month_caveats(days: float) -> list[str]:
    caveat = "The log covers less than a week, and a month has days of other kinds."
    return [caveat] if days < NEARLY_A_WEEK else []
