"""Matches the names in a file's header to the columns that are wanted from it."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from floorcast.errors import FloorcastError

# Every table that is read has two more columns: each row's LINE, and its FAULT. That says what is
# wrong with the row, worded to follow its place.
LINE, FAULT = "_line", "_fault"


@lru_cache(maxsize=1024)
def bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


class WantedColumns:
    """Columns are found whatever their letter case, spaces and punctuation.

    A column that is `renamed` to nothing is not read.
    """

    def __init__(self, names: Iterable[str], renamed: Mapping[str, str] | None = None) -> None:
        renamed = renamed or {}
        self.names = tuple(name for name in names if renamed.get(name) != "")
        self._renamed = {name: bare(renamed[name]) for name in self.names if name in renamed}
        self.spellings = {*map(bare, self.names), *self._renamed.values()}

    def count_in(self, header: Iterable[str]) -> int:
        return len(self.spellings.intersection(map(bare, header)))

    def missing_from(self, header: Iterable[str]) -> set[str]:
        return self.spellings.difference(map(bare, header))

    def locate(self, path: Path, header: list[str]) -> dict[str, int]:
        """Each wanted column's position in the header, in the header's order."""
        plain = [bare(name) for name in header]
        renamed = {name: theirs for name, theirs in self._renamed.items() if theirs in plain}
        own = {name: bare(name) for name in self.names if bare(name) not in renamed.values()}
        found = {name: theirs for name, theirs in (own | renamed).items() if theirs in plain}
        for name, theirs in found.items():
            if plain.count(theirs) > 1:
                raise FloorcastError(f"{path}: more than one column is named {name}")
        if not found:
            raise FloorcastError(
                f"{path}: no known column, such as {' or '.join(self.names[:2])}, among "
                f"{', '.join(header)[:200]!r}. A text file must be UTF-8 and name its columns"
            )
        return dict(sorted(((n, plain.index(t)) for n, t in found.items()), key=lambda x: x[1]))
