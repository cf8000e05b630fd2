"""Finds in a log which cells were held out and since when, and adds up what each cell earned.

A gateway names the arm of a held-out cell. A floors file cannot, so there it is a cell whose floors
stayed the current ones while the others' moved.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from floorcast.analysis.impressions import impressions
from floorcast.auction import PRICE_TOLERANCE, Auction
from floorcast.climbing.cells import CELL_FIELDS
from floorcast.settings.policy import HELD_OUT
from floorcast.store.columns import hour_of
from floorcast.store.completeness import DAY_HOURS
from floorcast.store.sql import Sql, joined
from floorcast.store.store import Store

PLACE = ("publisher_id", *CELL_FIELDS[-1])
SUMS = ("requests", "revenue", "capped", "squares")
# Which cells are held out is read from this many of the latest hours, and from this many requests.
LATEST_HOURS, FEWEST_STEERED = 7 * DAY_HOURS, 20
# Any log has a few odd rows, such as those of a page that kept an old file.
STRAY_SHARE = 0.02
# Floors this close differ only by rounding, or by a change of currency.
SAME_FLOOR = 1e-3
# The coarsest cells are taken that hold this share of the traffic whose floors did not move.
NEARLY_ALL = 0.9
# Each cell is compared with its own level over at most this many hours before the start.
BASELINE_HOURS = 28 * DAY_HOURS


@dataclass(frozen=True)
class Holdout:
    # The columns that make a cell, and their values in each cell that is held out.
    fields: list[str]
    cells: pl.DataFrame
    # The first hour in which they stood apart from the others.
    start: int


class CellHours:
    """One auction's sums for each hour, place and `winner`. Rows that name no auction count too."""

    def __init__(self, store: Store, auction: Auction) -> None:
        self._database, cap = store.database, store.prices.cap()
        absurd = store.prices.absurd_by_hour("highest")
        hours = store.by_hour(
            "cells", lambda rows: _sums(store.sound_among(rows, "revenue"), cap), absurd.get
        )
        self._hours = self._database.saved(t"""
            FROM {hours} WHERE _hour BETWEEN 0 AND {hour_of(datetime.now(UTC))}
                AND NOT {store.is_held("revenue")} AND coalesce(auction, {auction}) = {auction}
        """)

    @cached_property
    def last(self) -> int | None:
        hour: int | None = self._database.row(t"SELECT max(_hour) FROM {self._hours}")[0]
        return hour

    def holdout(self) -> Holdout | None:
        if self.last is None:
            return None
        recent, moved = t"_hour > {self.last - LATEST_HOURS}", t"changed > steered / 4"
        places = self._database.table(t"""
            SELECT {_names(PLACE)}, coalesce(sum(steered) FILTER ({recent}), 0) AS steered,
                coalesce(sum(changed) FILTER ({recent}), 0) AS changed,
                coalesce(sum(named) FILTER ({recent}), 0) AS named,
                min(_hour) FILTER ({moved}) AS first_moved,
                min(_hour) FILTER (named > 0) AS first_named,
                max(_hour) FILTER ({moved}) AS last_moved
            FROM (
                SELECT _hour, {_names(PLACE)}, sum(COLUMNS(['steered', 'changed', 'named']))
                FROM {self._hours} GROUP BY ALL
            ) GROUP BY ALL
        """)
        options = [(list(fields), _unmoved(places, fields)) for fields in CELL_FIELDS]
        most = max(int(held["steered"].sum()) for _, held in options)
        fields, held = next(
            each for each in options if each[1]["steered"].sum() >= NEARLY_ALL * most
        )
        if held["named"].sum():
            return Holdout(fields, held.select(fields), _early(held, "first_named"))
        others = places.join(held, fields, "anti", nulls_equal=True).drop_nulls("first_moved")
        if held.is_empty() or others.is_empty():
            return None
        # Cells that stopped moving later, as those of a paused site do, were not held out.
        held = held.with_columns(since=pl.col("last_moved").fill_null(-1) + 1)
        start = max(_early(held, "since"), _early(others, "first_moved"))
        return Holdout(
            fields, held.filter(pl.col("since") <= start + DAY_HOURS).select(fields), start
        )

    def sums(self, first: int, last: int) -> pl.DataFrame:
        """SUMS for each place and winner over these hours, and how many `hours` had any traffic."""
        within = t"(FROM {self._hours} WHERE _hour BETWEEN {first} AND {last})"
        return self._database.table(t"""
            SELECT {_names(PLACE)}, winner, sum(COLUMNS({list(SUMS)}))::DOUBLE,
                (SELECT count(DISTINCT _hour) FROM {within}) AS hours
            FROM {within} GROUP BY ALL
        """)

    def baseline(self, holdout: Holdout) -> pl.DataFrame:
        """The hour before the start may be partly after it, so it is left out."""
        sums = self.sums(holdout.start - BASELINE_HOURS, holdout.start - 2)
        return sums.with_columns(start=pl.lit(holdout.start, pl.Int64))

    def daily_spend(self) -> pl.DataFrame:
        """As `pacing_scores` takes it."""
        return self._database.table(t"""
            SELECT day, sum(requests) OVER (PARTITION BY day) AS requests, bidder, spent FROM (
                SELECT ({self.last} - _hour) // -{DAY_HOURS} AS day, winner AS bidder,
                    sum(requests) AS requests, sum(capped) AS spent
                FROM {self._hours} WHERE _hour > {self.last} - {BASELINE_HOURS} GROUP BY ALL
            ) QUALIFY bidder IS NOT NULL
        """)


def _sums(rows: Sql, cap: float) -> Sql:
    """Requests are `steered` where the model was free to move the floor, or would have been."""
    met = t"b.price >= coalesce(b.floor, floor) - {PRICE_TOLERANCE}"
    offers = t"[(b.price, b.bidder) FOR b IN bids IF {met}]"
    by_model = t"(arm = 'model' AND current_floor IS NOT NULL)"
    moved = t"abs(floor - greatest(current_floor, min_floor)) > {SAME_FLOOR}"
    return t"""
        SELECT _hour, auction, {_names(PLACE)}, if(sold, list_max({offers})[2], NULL) AS winner,
            sum(requests)::BIGINT AS requests, sum(earned * requests) AS revenue,
            sum(least(earned, {cap}) * requests) AS capped,
            sum(least(earned, {cap}) ^ 2 * requests) AS squares,
            sum(if(arm = {HELD_OUT}, requests, 0))::BIGINT AS named,
            sum(if(arm = {HELD_OUT} OR {by_model}, requests, 0))::BIGINT AS steered,
            sum(if({by_model} AND {moved}, requests, 0))::BIGINT AS changed
        FROM {impressions(rows)} GROUP BY ALL
    """


def _names(columns: tuple[str, ...]) -> Sql:
    return joined(t"{name:name}" for name in columns)


def _unmoved(places: pl.DataFrame, fields: tuple[str, ...]) -> pl.DataFrame:
    cells = places.group_by(fields).agg(
        pl.sum("steered", "changed", "named"), pl.max("last_moved"), pl.min("first_named")
    )
    steered, named = pl.col("steered"), pl.col("named")
    unmoved = pl.col("changed") <= STRAY_SHARE * steered
    # Where a gateway has named the held-out cells, no other counts.
    is_named = (named >= (1 - STRAY_SHARE) * steered) | (named.sum() == 0)
    return cells.filter(steered >= FEWEST_STEERED, unmoved, is_named)


def _early(cells: pl.DataFrame, column: str) -> int:
    """The hour that a quarter of the traffic is no later than."""
    ordered = cells.sort(column)
    return int(ordered.filter(pl.col("steered").cum_sum() >= pl.sum("steered") / 4)[column][0])
