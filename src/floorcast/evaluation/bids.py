"""What a log shows of each auction's bids, and so which other floors it can replay."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from floorcast.arrays import Flags, Floats, Indices
from floorcast.auction import Auction, BidFact, Outcomes, facts_from_price, revenue, settle
from floorcast.logs.schema import best_header_bid, prices_in


class Bids(NamedTuple):
    """Arrays with an entry for each auction. NaN means that the log does not say."""

    # Which group of users the row is in, for confidence intervals.
    group: Indices
    floor: Floats
    soft_floor: Floats
    sold: Flags
    price: Floats
    top: Floats
    second: Floats
    header: Floats
    has_true_bid: Flags

    @property
    def has_outcome(self) -> Flags:
        return ~np.isnan(self.floor)

    def where(self, rows: Flags) -> Self:
        return self if rows.all() else type(self)(*(column[rows] for column in self))  # type: ignore[arg-type]

    def fails(self, floors: ArrayLike) -> tuple[Flags, Flags]:
        """Whether each floor surely fails, and whether it may."""
        known = ~np.isnan(self.top)
        fails = ~settle(Auction.FIRST, floors, self.top)[0]
        surely = np.where(known, fails, ~self.sold & np.greater_equal(floors, self.floor))
        return surely, np.where(known, fails, ~np.less_equal(floors, self.price))

    def earnings(
        self, auction: Auction, floors: ArrayLike, soft_floors: ArrayLike = np.nan
    ) -> Floats:
        """What each auction earns under other floors if its bids stay. NaN if the log cannot tell.

        A logged soft floor stays in force unless another is given.
        """
        soft = np.where(np.isnan(soft_floors), self.soft_floor, soft_floors)
        sold, price = settle(auction, floors, self.top, self.second, soft)
        priced = sold
        if auction is Auction.SECOND:
            # A second bid that the logged floors hid is hidden by higher ones too.
            hidden = np.fmax(floors, soft) >= np.fmax(self.floor, self.soft_floor)
            priced = sold & (~np.isnan(self.second) | (hidden & self.sold))
        return np.where(priced | self.fails(floors)[0], revenue(sold, price, self.header), np.nan)


def bids_of(log: pl.DataFrame, auction: Auction, groups: Indices) -> Bids:
    prices = partial(prices_in, log)

    def logged(bid: str, shown: Floats) -> Floats:
        for column in (bid, f"true_{bid}"):
            shown = np.where(np.isnan(prices(column)), shown, prices(column))
        return shown

    outcome = log.select(has_outcome(log)).to_series()
    sold = (outcome & log.get_column("sold", default=outcome)).to_numpy()
    floor = np.where(outcome.to_numpy(), prices("floor"), np.nan)
    price, soft_floor = prices("price"), np.nan_to_num(prices("soft_floor"))
    facts, _ = facts_from_price(auction, Outcomes(floor, sold, price, soft_floor, price))
    # With no floor to hide it, a bid that does not show was not made.
    absent = np.where(floor == 0, 0.0, np.nan)
    top = logged("top_bid", np.select([facts == BidFact.TOP_AT, ~sold], [price, absent], np.nan))
    hidden = np.where(soft_floor > 0, np.nan, absent)
    second = logged("second_bid", np.where(facts == BidFact.SECOND_AT, price, hidden))
    has_true_bid = ~np.isnan(prices("true_top_bid"))
    header = best_header_bid(log).to_numpy()
    return Bids(groups, floor, soft_floor, sold, price, top, second, header, has_true_bid)


def has_outcome(log: pl.DataFrame) -> pl.Expr:
    """False for the rows of a file that has only true bids."""
    if {"floor", "sold", "price"} <= set(log.columns):
        return pl.col("floor").is_not_null() & pl.col("sold").is_not_null()
    return pl.repeat(False, pl.len())
