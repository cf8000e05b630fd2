"""Settled rows, and which of them each kind of question may use."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import polars as pl

from floorcast.auction import Auction
from floorcast.logs.schema import SCHEMA
from floorcast.store.columns import OWN, STORED, UNDATED, start_of
from floorcast.store.completeness import hourly_counts, judge_hours
from floorcast.store.database import Database
from floorcast.store.parts import Parts
from floorcast.store.prices import PriceSpread, price_steps
from floorcast.store.sql import Sql, joined, parquet
from floorcast.wording import count_rows

# Counting revenue takes every real outcome. Learning also needs its floor and its bids to be sound.
Use = Literal["revenue", "learning"]
# From a table of rows to a query of them.
Query = Callable[[Sql], Sql]


class Store:
    """Parquet files of checked rows with no repeats. `columns` are those that the logs had."""

    def __init__(
        self,
        database: Database,
        files: Sequence[Path],
        columns: Sequence[str],
        priced: pl.DataFrame,
    ) -> None:
        self.database, self.columns = database, [name for name in columns if name not in OWN]
        self._files, self._priced = list(files), priced

    def by_hour(
        self, name: str, query: Query, terms: Callable[[int], object] = lambda hour: None
    ) -> Sql:
        """A table with the result of a query whose rows each depend on one `_hour` alone.

        A store that is kept asks it only of the hours that have changed. So `terms` must give each
        value in the query that would change the result for an hour.
        """
        return self.database.saved(query(self.rows))

    @property
    def rows(self) -> Sql:
        """A table of them all, in the order that they came."""
        return self._rows_of(self._files)

    def usable(self, use: Use, rows: Sql | None = None) -> Sql:
        """A table of the rows that can be trusted for this use: of all, or of these."""
        sound = self.sound_among(self.rows if rows is None else rows, use)
        return t"(FROM {sound} WHERE NOT {self.is_held(use)})"

    def sound_among(self, rows: Sql, use: Use) -> Sql:
        """Those that have no fault of their own, whatever is true of their hour."""
        limit = self.prices.highest_plausible()
        teaches = t"coalesce(floor, 0) <= {limit} AND NOT _contradicted"
        return t"(FROM {rows} WHERE _highest <= {limit} AND ({use != 'learning'} OR {teaches}))"

    def is_held(self, use: Use | Literal["brake"]) -> Sql:
        """A condition on a row's `auction` and `_hour`."""
        held = (
            t"auction IS NOT DISTINCT FROM {auction} AND {own['_hour'].to_list()}.contains(_hour)"
            for (auction,), own in self.held(use).group_by("auction")
        )
        return t"({joined([t'false', *held], t' OR ')})"

    def chunks(self, rows: Sql) -> Iterator[pl.DataFrame]:
        """A table of stored rows, as a log. No chunk is empty."""
        columns = joined(t"{name:name}" for name in self.columns)
        types = {name: SCHEMA[name] for name in self.columns if name in SCHEMA}
        for chunk in self.database.scanned(t"SELECT {columns} FROM {rows}"):
            if chunk.height:
                yield chunk.cast(pl.Schema(types))

    def path_of(self, file: str) -> Path:
        """From a row's `_file`."""
        return Path(file)

    @cached_property
    def prices(self) -> PriceSpread:
        return PriceSpread(self.database.table(t"FROM {self.by_hour('prices', price_steps)}"))

    @cached_property
    def counts(self) -> pl.DataFrame:
        """As `hourly_counts` describes."""
        return self.database.table(t"FROM {self.by_hour('counts', hourly_counts)}")

    @property
    def count(self) -> int:
        """How many rows have an outcome."""
        return int(self.counts["reported"].sum())

    @cached_property
    def hours(self) -> pl.DataFrame:
        """As `judge_hours` describes."""
        return judge_hours(self.counts, self._priced)

    def held(self, use: Use | Literal["brake"]) -> pl.DataFrame:
        """The hours that have rows which must not be used, each with its `reason`."""
        hours = self.hours.filter(pl.col(use).is_not_null(), pl.col("reported") > 0)
        return hours.select("auction", "_hour", "priced", "reported", reason=use)

    def absurd_lines(self, use: Use) -> list[str]:
        """What to tell the user of the single rows that `usable` leaves out."""
        limit = f"over {self.prices.highest_plausible():,.0f}, which no real sale here comes near"
        counts = {f"a price or bid {limit}": sum(self.prices.absurd_by_hour("highest").values())}
        if use == "learning":
            counts[f"a floor {limit}"] = sum(self.prices.absurd_by_hour("floor").values())
            counts["bids that contradict the outcome"] = int(self.counts["contradicted"].sum())
        return [f"Left out {count_rows(n)} with {cause}." for cause, n in counts.items() if n]

    def lines(self, use: Use) -> list[str]:
        """What to tell the user of all that `usable` leaves out."""
        return self.absurd_lines(use) + held_lines(self.held(use))

    @cached_property
    def _every_column(self) -> list[Path]:
        """An empty file, so that a query may name a column that no log had."""
        return Parts(self.database.scratch, [STORED.to_frame()]).files

    def _rows_of(self, files: Sequence[Path]) -> Sql:
        return parquet([*self._every_column, *files])


def held_as_json(held: pl.DataFrame) -> list[dict[str, object]]:
    return [
        {"hour": start_of(row.pop("_hour")).isoformat(), **row}
        for row in held.iter_rows(named=True)
    ]


def held_lines(held: pl.DataFrame) -> list[str]:
    lines = []
    for (auction, reason), hours in held.group_by("auction", "reason", maintain_order=True):
        priced, reported = int(hours["priced"].sum()), int(hours["reported"].sum())
        kind = f" of {Auction(auction)}-price outcomes" if auction else ""
        when = f"the rows{kind} that have no time"
        if (last := hours["_hour"][-1]) != UNDATED:
            count = f"{hours.height} hour{'s' * (hours.height > 1)}"
            when = f"{count}{kind}, the last from {start_of(last):%Y-%m-%d %H:%M} UTC"
        amount = f"{reported:,} of {priced:,} impressions were reported"
        lines.append(
            f"Left out {when}, because {reason} ({amount if priced else count_rows(reported)})."
        )
    return lines
