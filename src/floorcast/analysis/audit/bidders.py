"""Each bidder's part in the revenue, and how its bids lie against its floor."""

from typing import Literal

import polars as pl

from floorcast.analysis.audit.crowding import crowding_by_floor, crowds
from floorcast.analysis.audit.results import Bidder
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.store.database import Database
from floorcast.store.sql import Sql

# With fewer bids near enough to the floor, no crowd would show.
FEWEST_NEARBY = 100


def bidders_among(database: Database, bids: Sql) -> list[Bidder]:
    """The largest first."""
    sums = database.table(t"""
        SELECT bidder, sum(requests) AS asked, sum(if(price IS NULL, 0, requests)) AS bids,
            sum(if(below_floor, requests, 0)) AS below_floor,
            sum(won * requests) / {IMPRESSIONS_A_PRICE} AS revenue,
            sum(turned_away * requests) / {IMPRESSIONS_A_PRICE} AS turned_away
        FROM {bids} GROUP BY bidder
    """)
    near = (
        crowding_by_floor(database, bids)
        .group_by("bidder")
        .agg(pl.sum("near", "nearby"), expected=(pl.col("nearby") * pl.col("share")).sum())
    )
    rows = sums.join(near, "bidder", "left")
    return [_bidder(*row) for row in rows.sort(-pl.col("revenue"), "bidder").iter_rows()]


def _bidder(
    name: str,
    asked: int,
    bids: int,
    below_floor: int,
    revenue: float,
    turned_away: float,
    near: int | None,
    nearby: int,
    expected: float,
) -> Bidder:
    sums = name, asked, bids, below_floor, revenue, turned_away
    if near is None:
        return Bidder(*sums, None, None, "cannot tell")
    follows: Literal["seems to", "no sign", "cannot tell"] = "no sign"
    if crowds(near, expected):
        follows = "seems to"
    elif nearby < FEWEST_NEARBY:
        follows = "cannot tell"
    return Bidder(*sums, near / bids, expected / bids, follows)
