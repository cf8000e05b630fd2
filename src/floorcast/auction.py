"""The kinds of auction, who wins and what they pay, and what an outcome shows of the bids."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.arrays import Floats

# Logs round prices, so one this close to a floor was set by that floor.
PRICE_TOLERANCE = 5e-5
WINS_ONLY_SHARE = 0.999


class Auction(StrEnum):
    FIRST = "first"
    SECOND = "second"

    @property
    def wire_number(self) -> int:
        """Its value in the `floorcast.v1.Auction` enum."""
        return 1 if self is Auction.FIRST else 2

    @property
    def model_name(self) -> str:
        """Its folder among the models, and its name in TF Serving."""
        return f"{self}_price"


def settle(
    auction: Auction,
    floor: ArrayLike,
    top_bid: ArrayLike,
    second_bid: ArrayLike = 0.0,
    soft_floor: ArrayLike = 0.0,
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Whether each impression sells, and its price, which is 0 if it does not.

    A bid of 0 or NaN is no bid, and a soft floor of 0 or NaN is none.
    """
    top = np.nan_to_num(np.asarray(top_bid, dtype=np.float64))
    sold = (top > 0) & (top >= np.asarray(floor))
    if auction is Auction.FIRST:
        return sold, np.where(sold, top, 0.0)
    price = np.fmax(
        np.fmax(np.asarray(second_bid), np.asarray(floor)), np.minimum(top, np.asarray(soft_floor))
    )
    return sold, np.where(sold, price, 0.0)


def revenue(sold: ArrayLike, price: ArrayLike, header_bid: ArrayLike = 0.0) -> NDArray[np.float64]:
    """What each impression earns: its price, or the best header bid if it went unsold."""
    return np.asarray(np.nan_to_num(np.where(sold, price, header_bid)), dtype=np.float64)


class Outcomes(NamedTuple):
    """Arrays with an entry for each auction. NaN means absent."""

    floor: Floats
    sold: NDArray[np.bool_]
    price: Floats
    soft_floor: Floats
    top_bid: Floats


class BidFact(IntEnum):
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
        return np.where(sold, BidFact.TOP_AT, BidFact.TOP_BELOW), np.where(sold, price, floor)
    reserve = np.fmax(floor, soft_floor)
    below_soft = (reserve > floor) & (price < reserve - PRICE_TOLERANCE)
    cases = [~sold, below_soft, price <= reserve + PRICE_TOLERANCE]
    return (
        np.select(cases, [BidFact.TOP_BELOW, BidFact.TOP_AT, BidFact.BETWEEN], BidFact.SECOND_AT),
        np.select(cases, [floor, price, reserve], price),
    )
