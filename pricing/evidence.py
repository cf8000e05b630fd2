"""What the outcome of an auction says about its bids."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.auctions.arrays import Floats
from floorcast.auctions.kind import Auction

# Logs round prices, so one this close to a floor was set by that floor.
PRICE_TOLERANCE = 5e-5
WINS_ONLY_SHARE = 0.999


class Outcomes(NamedTuple):
    """Arrays with an entry for each auction. NaN means absent."""

    floor: Floats
    sold: NDArray[np.bool_]
    price: Floats
    soft_floor: Floats
    top_bid: Floats


class Fact(IntEnum):
    TOP_BELOW = 0  # top bid < price
    TOP_AT = 1  # top bid = price
    BETWEEN = 2  # second bid <= price <= top bid
    SECOND_AT = 3  # second bid = price


def looks_like_wins_only(sales: int, rows: int) -> bool:
    """Whether a log that has floors seems to have lost its unsold rows."""
    return sales > WINS_ONLY_SHARE * rows


def facts_from_price(auction: Auction, outcomes: Outcomes) -> tuple[NDArray[np.int64], Floats]:
    """The fact that each sale, or failure to sell, shows, and the price that it is about."""
    floor, sold, price, soft_floor, _ = outcomes
    if auction is Auction.FIRST:
        return np.where(sold, Fact.TOP_AT, Fact.TOP_BELOW), np.where(sold, price, floor)
    reserve = np.fmax(floor, soft_floor)
    below_soft = (reserve > floor) & (price < reserve - PRICE_TOLERANCE)
    cases = [~sold, below_soft, price <= reserve + PRICE_TOLERANCE]
    return (
        np.select(cases, [Fact.TOP_BELOW, Fact.TOP_AT, Fact.BETWEEN], Fact.SECOND_AT),
        np.select(cases, [floor, price, reserve], price),
    )
