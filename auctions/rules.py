"""Who wins an auction and what they pay."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.auctions.kind import Auction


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
