"""The kinds of auction, who wins and what they pay, and what a valid outcome shows."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.arrays import Flags, Floats

# Logs round prices, so one this close to a floor was set by that floor.
PRICE_TOLERANCE = 5e-5
WINS_ONLY_SHARE = 0.999
HIGHEST_PRICE = 1e12
MOST_BIDDERS = 200
# Rounding and odd deals put a few sales below their floor. More than this share is another cause.
WELL_BELOW, WELL_BELOW_SHARE, WELL_BELOW_COUNT = 0.95, 0.05, 20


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


class Fault(NamedTuple):
    """What makes outcomes invalid, for the gateway and for every reader of logs alike."""

    column: str
    rows: Flags
    # Worded to follow the value.
    cause: str


def range_fault(column: str, numbers: Floats) -> Fault:
    """NaN is an absent number, and no fault."""
    highest, cause = HIGHEST_PRICE, f"is not a price from 0 to {HIGHEST_PRICE:g}"
    if column == "floor_probability":
        highest, cause = 1, "is not a number from 0 to 1"
    return Fault(column, (numbers < 0) | (numbers > highest), cause)


def sale_faults(floor: Floats, sold: Flags, price: Floats) -> list[Fault]:
    """Some exchanges repeat the floor as the price of what went unsold, which is no fault."""
    return [
        Fault("floor", np.isnan(floor), "is not a floor; 0 means none"),
        Fault("price", sold & np.isnan(price), "is not a price, and the row is sold"),
        Fault("price", ~sold & (price > 0) & (price != floor), "is a price, but the row is unsold"),
    ]


def look_net(well_below: float, sales: float) -> bool:
    """Whether so many sales are below their floor that prices must be net, or in another unit."""
    return well_below > max(WELL_BELOW_COUNT, WELL_BELOW_SHARE * sales)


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
