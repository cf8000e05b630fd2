"""Rows that wait on disk, so that memory does not grow with a log."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl


class Spool:
    """Numbered parts, in a new folder under `scratch`. Whoever owns `scratch` removes them."""

    def __init__(self, scratch: Path, row_group_size: int | None = None) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch)).resolve()
        self._row_group_size, self._written = row_group_size, 0
        self.parts: list[int] = []

    def add(self, rows: pl.DataFrame) -> int:
        part, self._written = self._written, self._written + 1
        rows.write_parquet(self._path(part), compression="lz4", row_group_size=self._row_group_size)
        self.parts.append(part)
        return part

    def remove(self, part: int) -> None:
        self.parts.remove(part)
        self._path(part).unlink()

    def scan(self, parts: Iterable[int]) -> pl.LazyFrame:
        """One or more parts that have the same columns."""
        return pl.scan_parquet([self._path(part) for part in parts], glob=False)

    def scan_each(self) -> Iterator[pl.LazyFrame]:
        return (self.scan([part]) for part in self.parts)

    def _path(self, part: int) -> Path:
        return self._folder / f"{part}.parquet"
