"""Rows that wait on disk, so that memory does not grow with a log."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from floorcast.locks import OWNER_LOCK, file_lock, remove_unless_owned

PREFIX = "floorcast-scratch-"


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A private folder that is locked for as long as its process lives."""
    parent = parent or Path(tempfile.gettempdir())
    for lock in parent.glob(f"{PREFIX}*/{OWNER_LOCK}"):
        remove_unless_owned(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        file_lock(unnamed := Path(name, "new.lock")),
    ):
        unnamed.rename(unnamed.with_name(OWNER_LOCK))  # It gets this name only once it is held.
        yield Path(name)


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

    def take(self, part: int) -> pl.DataFrame:
        rows = self.scan([part]).collect()
        self.remove(part)
        return rows

    def scan(self, parts: Iterable[int]) -> pl.LazyFrame:
        """One or more parts that have the same columns."""
        return pl.scan_parquet([self._path(part) for part in parts], glob=False)

    def scan_each(self) -> Iterator[pl.LazyFrame]:
        return (self.scan([part]) for part in self.parts)

    def _path(self, part: int) -> Path:
        return self._folder / f"{part}.parquet"
