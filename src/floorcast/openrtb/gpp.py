"""Reads US opt-outs from a Global Privacy Platform string, such as `DBABTA~1YYN`.

The string is a header that lists its sections, and then those sections, joined by `~`. All but
the US Privacy section are fields of bits, six to a character.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"
BITS = {letter: f"{value:06b}" for value, letter in enumerate(ALPHABET)}
HEADER_START = "DB"  # Type 3, version 1
EUROPE, US_PRIVACY = (1, 2), 6
# The header itself, a check of its integrity, and two ways to say that no section applies.
NO_SIGNAL = (3, 4, 0, -1)
# Far above any real consent string, so that a hostile one costs no time to decode.
LONGEST_PART, HIGHEST_SECTION = 64, 200
OPTED_OUT, NOT_A_VALUE, GPC_SUBSECTION = "01", "11", "01"


class Layout(NamedTuple):
    """After a version of six bits, a US section is made of fields of two."""

    before: int
    # Of sale, and of sharing or targeted advertising or both.
    opt_outs: int
    after: int


# By section and version.
LAYOUTS = {
    (7, 1): Layout(6, 3, 18),  # National
    (7, 2): Layout(6, 3, 23),
    (8, 1): Layout(3, 2, 15),  # California
    (9, 1): Layout(3, 2, 12),  # Virginia
    (10, 1): Layout(3, 2, 11),  # Colorado
    (11, 1): Layout(4, 2, 12),  # Utah
    (12, 1): Layout(3, 2, 14),  # Connecticut
    (13, 1): Layout(3, 2, 15),  # Florida
    (14, 1): Layout(3, 2, 15),  # Montana
    (15, 1): Layout(3, 2, 18),  # Oregon
    (16, 1): Layout(3, 2, 13),  # Texas
    (17, 1): Layout(3, 2, 18),  # Delaware
    (18, 1): Layout(4, 2, 12),  # Iowa
    (19, 1): Layout(3, 2, 13),  # Nebraska
    (20, 1): Layout(3, 2, 15),  # New Hampshire
    (21, 1): Layout(3, 2, 19),  # New Jersey
    (22, 1): Layout(3, 2, 13),  # Tennessee
    (23, 1): Layout(3, 2, 13),  # Minnesota
    # As the IAB's library writes them. With the draft's own header, their version reads as unknown.
    (24, 1): Layout(5, 2, 1),  # Maryland
    (25, 1): Layout(5, 2, 2),  # Indiana
    (26, 1): Layout(5, 2, 2),  # Kentucky
    (27, 1): Layout(5, 2, 2),  # Rhode Island
}
# Their subsection is about sensitive data. In the others it is Global Privacy Control.
WITHOUT_GPC = (25, 26, 27)


def forbids_tracking(gpp: str, in_force: list[int], outside_europe: bool) -> bool:
    """Whether a section in force has an opt-out, or cannot be read.

    With no `in_force`, all of the string's sections are, except Europe's if `outside_europe`.
    """
    if in_force and all(number in NO_SIGNAL for number in in_force):
        return False
    if not gpp:
        return bool(in_force)
    header, *parts = gpp.strip().split("~", HIGHEST_SECTION)
    numbers = _section_numbers(header) if len(header) <= LONGEST_PART else None
    if numbers is None or len(numbers) != len(parts):
        return True
    sections = dict(zip(numbers, parts, strict=True))
    for number in in_force or (n for n in numbers if not (outside_europe and n in EUROPE)):
        section = sections.get(number, "")
        if number not in NO_SIGNAL and (len(section) > LONGEST_PART or _forbids(number, section)):
            return True
    return False


@lru_cache(maxsize=1024)
def _forbids(number: int, section: str) -> bool:
    if number == US_PRIVACY:
        return not re.fullmatch("1[YN-][N-][YN-]", section.upper())
    core, *subsections = map(_bits, section.split("."))
    layout = LAYOUTS.get((number, int(core[:6] or "0", 2)))
    if layout is None or len(core) < 6 + 2 * sum(layout):
        return True
    first = 6 + 2 * layout.before
    choices = [core[at : at + 2] for at in range(first, first + 2 * layout.opt_outs, 2)]
    gpc_is_off = number in WITHOUT_GPC or all(
        bits.startswith(GPC_SUBSECTION + "0") for bits in subsections
    )
    return OPTED_OUT in choices or NOT_A_VALUE in choices or not gpc_is_off


@lru_cache(maxsize=256)
def _section_numbers(header: str) -> tuple[int, ...] | None:
    """The header has a count, and then each number or run of them as a step from the last."""
    bits = _bits(header)
    if not header.startswith(HEADER_START) or len(bits) < 24:
        return None
    rest, numbers, last = iter(bits[24:]), list[int](), 0
    try:
        for _ in range(int(bits[12:24], 2)):
            is_run, first = next(rest) == "1", last + _fibonacci(rest)
            last = first + (_fibonacci(rest) if is_run else 0)
            if last > HIGHEST_SECTION:
                return None
            numbers += range(first, last + 1)
    except StopIteration:
        return None
    return tuple(numbers)


def _fibonacci(bits: Iterator[str]) -> int:
    """Each 1 adds its place's Fibonacci number, and a second 1 in a row ends the number."""
    total, worth, following, previous = 0, 1, 2, "0"
    while (bit := next(bits)) + previous != "11":
        total += worth * int(bit)
        worth, following, previous = following, worth + following, bit
    return total


def _bits(text: str) -> str:
    """Empty if a character is not of the alphabet."""
    letters = text.rstrip("=")
    return "".join(map(BITS.__getitem__, letters)) if BITS.keys() >= set(letters) else ""
