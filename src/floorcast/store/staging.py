"""New rows wait here for a store. For a single command, these files are the store."""

from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from floorcast.logs.chunks import at_least, one_ahead
from floorcast.store.columns import ROW, STORED
from floorcast.store.database import Database
from floorcast.store.parts import PART_ROWS, Parts
from floorcast.store.repeats import repeats_among
from floorcast.store.sql import parquet


class StagedRows:
    """Checked rows on disk, numbered from `first_row`, before their repeats have been found."""

    def __init__(
        self,
        database: Database,
        chunks: Iterable[pl.DataFrame],
        finish: Callable[[pl.DataFrame], pl.DataFrame],
        first_row: int = 0,
    ) -> None:
        """`finish` gives a chunk the columns that the store adds to a log's, but for its ROW."""
        self._database, self.next_row = database, first_row
        self.columns: dict[str, None] = {}
        # The first is empty, so that a query may name a column that no log had.
        parts = Parts(database.scratch, [STORED.to_frame()])
        self._starts = [first_row]
        for chunk in map(finish, one_ahead(at_least(PART_ROWS, chunks))):
            self._starts.append(start := self.next_row)
            self.next_row += chunk.height
            self.columns |= dict.fromkeys(chunk.columns)
            parts.add(chunk.with_columns(pl.int_range(start, self.next_row).alias(ROW)))
        self.files: list[Path] = parts.files

    def remove_repeats(self) -> int:
        """Write the files that hold any again, and return how many there were."""
        if not {"request_id", "impression_id"} <= self.columns.keys():
            return 0
        repeats, removed = repeats_among(self._database, parquet(self.files)), 0
        ends = [*self._starts[1:], self.next_row]
        for path, start, end in zip(self.files, self._starts, ends, strict=True):
            own = t"SELECT _row FROM {repeats} WHERE _row >= {start} AND _row < {end}"
            if len(rows := self._database.table(own)[ROW]):
                part = pl.read_parquet(path.read_bytes())
                part.filter(~part[ROW].is_in(rows.implode())).write_parquet(path, compression="lz4")
                removed += len(rows)
        return removed
