"""Writes an import's log, and keeps account of what became of its rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.scrubbing import scrubbed
from floorcast.ingest.skipped import Skipped
from floorcast.logs.chunks import one_ahead
from floorcast.logs.writer import write_table
from floorcast.progress import Progress
from floorcast.settings import Settings
from floorcast.store.parts import in_order
from floorcast.wording import count_rows

ORDER = "_order"


def time_or_position(table: pl.DataFrame, rows_before: int) -> pl.Expr:
    """An ORDER column, by which rows with no time keep the order that they were read in."""
    position = pl.int_range(rows_before, rows_before + table.height, dtype=pl.Int64)
    times = [pl.col("timestamp").dt.epoch("us")] if "timestamp" in table else []
    return pl.coalesce(*times, position).alias(ORDER)


@dataclass
class Imported:
    settings: Settings
    # The rows of the log, by outcome.
    kept: Counter[str] = field(default_factory=Counter)
    skipped: Skipped = field(default_factory=Skipped)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        kept = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(self.kept.items()))
        return [f"Kept {count_rows(self.kept.total())}: {kept}", *self.skipped.lines(), *self.notes]

    def leave_out(self, table: pl.DataFrame, unwanted: pl.Expr, reason: str) -> pl.DataFrame:
        rest = table.filter(~unwanted.fill_null(False))
        self.skipped.left_out[reason] += table.height - rest.height
        return rest

    def write(
        self,
        rows: Iterator[pl.DataFrame],
        finish: Callable[[pl.DataFrame], pl.DataFrame],
        out: Path,
        show: Progress,
        time: str = "timestamp",
    ) -> None:
        """Write `rows` in time order, counted by their `outcome` column.

        `finish` completes each chunk once all of `rows` has been read.
        """

        def finished() -> Iterator[pl.DataFrame]:
            ordered = in_order(one_ahead(rows), time, self.settings.train.scratch_dir)
            for chunk in map(finish, ordered):
                self.kept.update(dict(chunk["outcome"].value_counts().rows()))
                show("Writing", self.kept.total(), None)
                yield scrubbed(chunk.drop("outcome", ORDER, strict=False))
            if not self.kept.total():
                raise FloorcastError(
                    "\n".join(["there are no rows to keep", *self.skipped.lines()])
                )

        write_table(finished(), out)
