"""Rows on their way somewhere, kept as Parquet files so that memory does not grow with a log."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from floorcast.logs.chunks import at_least
from floorcast.store.database import opened_database
from floorcast.store.sql import parquet

# A part has a fixed cost, and this many rows make that small.
PART_ROWS = 100_000


class Parts:
    """A file for each frame, in a new folder under `scratch`. Whoever owns that removes them."""

    def __init__(self, scratch: Path, frames: Iterable[pl.DataFrame] = ()) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch)).resolve()
        self.files: list[Path] = []
        for frame in frames:
            self.add(frame)

    def add(self, frame: pl.DataFrame) -> None:
        self.files.append(self._folder / f"{len(self.files)}.parquet")
        frame.write_parquet(self.files[-1], compression="lz4")

    def read(self, numbers: Iterable[int]) -> pl.DataFrame:
        """One or more parts that have the same columns."""
        return pl.scan_parquet([self.files[number] for number in numbers], glob=False).collect()


def in_order(
    chunks: Iterable[pl.DataFrame], column: str, scratch_dir: Path | None
) -> Iterator[pl.DataFrame]:
    """Reads every chunk, and then gives the rows sorted by a column that has no nulls.

    Rows with one value are shuffled, or they would come in the order of their files.
    """
    parts = at_least(PART_ROWS, chunks)
    first = list(islice(parts, 2))
    if len(first) < 2:
        yield from (part.sort(column, pl.row_index().hash()) for part in first)
        return
    with opened_database(scratch_dir) as database:
        numbered = (
            part.with_columns(_tie=pl.row_index().hash(number))
            for number, part in enumerate(chain(first, parts))
        )
        rows = parquet(Parts(database.scratch, numbered).files)
        first.clear()
        yield from database.chunks(
            t"SELECT * EXCLUDE _tie FROM {rows} ORDER BY {column:name}, _tie"
        )


def in_whole_groups(
    chunks: Iterable[pl.DataFrame], key: str, scratch_dir: Path | None
) -> Iterator[pl.DataFrame]:
    """Chunks that each hold all the rows of their keys."""
    waiting = pl.DataFrame()
    for chunk in in_order(chunks, key, scratch_dir):
        if waiting.height and chunk[key][-1] != waiting[key][-1]:
            continuing = chunk[key] == waiting[key][-1]
            yield pl.concat([waiting, chunk.filter(continuing)])
            waiting = chunk.filter(~continuing)
        else:
            waiting = pl.concat([waiting, chunk])
    if waiting.height:
        yield waiting
