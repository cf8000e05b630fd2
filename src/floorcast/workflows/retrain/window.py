"""The recent rows of one auction, copied out of a store so that the brake need not wait for it."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.settings.retrain import RetrainSettings
from floorcast.store.columns import UNDATED, hour_of
from floorcast.store.completeness import DAY_HOURS
from floorcast.store.counts import one_by_one
from floorcast.store.sampling import drawn
from floorcast.store.sql import Sql
from floorcast.store.store import Store

# A row from further ahead has a wrong clock, and would drag the window past every real row.
CLOCK_SLACK = timedelta(hours=1)
# Each hour keeps a sample whose share is a power of this, so that it lasts while traffic varies.
SHARE_STEP = 4


class Window:
    """The `window_days` up to the auction's newest row. More than `max_rows` are sampled evenly."""

    def __init__(self, store: Store, auction: Auction, settings: RetrainSettings) -> None:
        if store.columns and "timestamp" not in store.columns:
            raise FloorcastError("retraining needs a timestamp column, to find the latest rows")
        self._store, latest = store, datetime.now(UTC) + CLOCK_SLACK
        hours = store.counts.filter(pl.col("auction").fill_null(auction) == auction)
        dated = hours.filter(pl.col("_hour").is_between(UNDATED + 1, hour_of(latest)))
        # Rows with no timestamp, or one in the future.
        self.undated = int(hours["reported"].sum()) - int(dated["reported"].sum())
        recent = dated.filter(pl.col("_hour") >= pl.max("_hour") - settings.window_days * DAY_HOURS)
        share = min(1, settings.max_rows / max(int(recent["reported"].sum()), 1))
        rows = t"""(
            FROM {store.usable("learning", _with_a_sample(store, auction, share))}
            WHERE coalesce(auction, {auction}) = {auction} AND timestamp <= {latest}
                AND {drawn(share)}
        )"""
        (newest,) = store.database.row(t"SELECT max(timestamp) FROM {rows}")
        start = newest and newest - timedelta(settings.window_days)
        self._rows = store.database.saved(
            t"FROM {rows} WHERE timestamp > {start} ORDER BY timestamp, _row"
        )

    def versions(self) -> set[str]:
        """The models that set the floors of these rows."""
        named = self._store.database.table(t"SELECT DISTINCT model_version FROM {self._rows}")
        return set(named["model_version"].drop_nulls())

    def rows(self, where: Sql) -> Iterator[pl.DataFrame]:
        return one_by_one(self._store, t"(FROM {self._rows} WHERE {where})", [])

    def count(self, where: Sql) -> int:
        total = t"SELECT sum(coalesce(count, 1)) FROM {self._rows} WHERE {where}"
        return self._store.database.row(total)[0] or 0

    def time_before_latest(self, count: int) -> datetime:
        """The time that at most `count` impressions are later than."""
        sizes = t"SELECT timestamp, sum(coalesce(count, 1)) AS size FROM {self._rows} GROUP BY ALL"
        time: datetime = self._store.database.row(t"""
            SELECT min(timestamp) FROM (
                SELECT timestamp, sum(size) OVER (ORDER BY timestamp DESC) - size AS later
                FROM ({sizes})
            ) WHERE later <= {count}
        """)[0]
        return time


def _with_a_sample(store: Store, auction: Auction, share: float) -> Sql:
    """Rows that hold the sample. A small one is kept with each hour, which is then read once."""
    kept = float(SHARE_STEP ** math.ceil(math.log(share, SHARE_STEP)))
    if kept == 1:
        return store.rows
    own = t"coalesce(auction, {auction}) = {auction} AND {drawn(kept)}"
    return store.by_hour(
        f"sample_{auction}", lambda rows: t"FROM {rows} WHERE {own}", lambda _: kept
    )
