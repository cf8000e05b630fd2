"""Each bidder's part in the revenue, and how its bids lie against its floor."""

from typing import Literal

import polars as pl

from floorcast.analysis.audit.crowding import Crowding, crowds
from floorcast.analysis.audit.results import Bidder
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.uplift.unit_totals import add_up

# With fewer bids near enough to the floor, no crowd would show.
FEWEST_NEARBY = 100
NO_SUMS = pl.DataFrame(
    schema={"bidder": pl.String}
    | dict.fromkeys(("asked", "bids", "below_floor"), pl.Int64)
    | dict.fromkeys(("revenue", "turned_away"), pl.Float64)
)


class BidderSums:
    def __init__(self) -> None:
        self._sums, self._crowding = NO_SUMS, Crowding()

    def add(self, bids: pl.DataFrame) -> None:
        count = pl.col("requests")
        sums = bids.select(
            "bidder",
            asked=count,
            bids=pl.col("price").is_not_null() * count,
            below_floor=pl.col("rejected").is_not_null() * count,
            revenue=pl.col("won") * count / IMPRESSIONS_A_PRICE,
            turned_away=pl.col("turned_away") * count / IMPRESSIONS_A_PRICE,
        )
        self._sums = add_up([sums], self._sums, ["bidder"])
        self._crowding.add(bids)

    def bidders(self) -> list[Bidder]:
        """The largest first."""
        near = (
            self._crowding.by_floor()
            .group_by("bidder")
            .agg(pl.sum("near", "nearby"), expected=(pl.col("nearby") * pl.col("share")).sum())
        )
        rows = self._sums.join(near, "bidder", "left")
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
