"""The rows of a log that a round is judged on, in memory that does not grow with the log."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.logs.bids import entries_of
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import FEATURE_COLUMNS, best_header_bid, with_absent
from floorcast.model_store.climb import SINGLE, Climb

CELL_COLUMNS = ("domain", "placement_id", "country")
COLUMNS = (
    "timestamp", *CELL_COLUMNS, "arm", "demand", "floor", "current_floor", "explore_centre", "sold",
    "price", "header_bids", "bids",
)  # fmt: skip
# With this many, a cell's readings vary less by chance than markets do from week to week.
MOST_ROWS, MOST_EXPLORED = 300_000, 100_000
# The network's mean floor in each cell is found from this many impressions.
MOST_PRICED = 30_000
PRICED_COLUMNS = ("timestamp", *FEATURE_COLUMNS, "current_floor")
# Rows that each ask many bidders take more room, so fewer of them are kept.
MOST_ENTRIES = 4_000_000
# A row from further ahead has a wrong clock.
CLOCK_SLACK = timedelta(hours=1)


class Trials:
    """An even sample of the rows after `since`, and another of all rows with random floors."""

    def __init__(self, since: float = np.nan) -> None:
        self._since, self._impressions = since, EvenSample(MOST_PRICED)
        self._samples: tuple[EvenSample, EvenSample] | None = None

    def noted(self, log: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The same chunks, each added as it passes."""
        for chunk in log:
            self.add(chunk)
            yield chunk

    def add(self, chunk: pl.DataFrame) -> None:
        self._impressions.add(chunk.select(each for each in PRICED_COLUMNS if each in chunk))
        rows = with_absent(chunk, *COLUMNS).select(COLUMNS)
        if self._samples is None:
            most = MOST_ENTRIES // max(rows.select(pl.col("bids").list.len().max()).item() or 1, 1)
            self._samples = EvenSample(min(MOST_ROWS, most)), EvenSample(min(MOST_EXPLORED, most))
        self._samples[1].add(rows.filter(arm="explore"))
        if not np.isnan(self._since):
            rows = rows.filter(pl.col("timestamp").dt.epoch("s") > self._since)
        self._samples[0].add(rows)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """With their `time` in seconds, best `header_bid`, and what they `earned`."""
        return self._described(0)

    @cached_property
    def impressions(self) -> pl.DataFrame:
        """A small sample, with all that the network reads but the header bids."""
        return with_absent(self._impressions.rows(), *CELL_COLUMNS, "current_floor")

    @cached_property
    def explored(self) -> pl.DataFrame:
        return self._described(1)

    def _described(self, which: int) -> pl.DataFrame:
        rows = self._samples[which].rows() if self._samples else pl.DataFrame()
        rows = with_absent(rows, *COLUMNS)
        time = pl.col("timestamp")
        rows = rows.with_columns(header_bid=best_header_bid(rows))
        return rows.with_columns(
            time=pl.when(time <= datetime.now(UTC) + CLOCK_SLACK).then(time.dt.epoch("s")),
            earned=pl.when("sold").then("price").otherwise("header_bid"),
        )


def offers_in(rows: pl.DataFrame) -> pl.DataFrame:
    """For each bidder of each `row`: its `floor`, its `centre`, and a `price` that met it."""
    offers = entries_of(rows["bids"])
    floor = pl.coalesce("floor", rows["floor"].gather(offers["row"]))
    met = (pl.col("price") >= floor - PRICE_TOLERANCE) & (pl.col("price") > 0)
    return offers.with_columns(floor=floor, price=pl.when(met).then("price"))


def parts_of(offers: pl.DataFrame, climb: Climb) -> pl.Series:
    """Each offer's place among the parts. A bidder that has none shares the single floor's."""
    names = climb.parts.names
    return offers["bidder"].replace_strict(
        names, range(len(names)), default=0, return_dtype=pl.Int64
    )


def top_offers_in(rows: pl.DataFrame) -> pl.DataFrame:
    """As `offers_in`, with each auction as one bidder that is named SINGLE."""
    return rows.select(
        row=pl.row_index(),
        bidder=pl.lit(SINGLE),
        floor="floor",
        price=pl.when("sold").then("price"),
        centre="explore_centre",
    )
