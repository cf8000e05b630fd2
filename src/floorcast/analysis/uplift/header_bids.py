"""What the header bid earns when an impression goes unsold."""

import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.logs.schema import best_header_bid, with_absent


def unblocked_header_bid(log: pl.DataFrame) -> pl.Series:
    """The best header bid, or 0 where it is below the floor in a log of Ad Manager's exchange.

    The pricing rule that sets such a floor applies to the header's line items too.
    """
    log, best = with_absent(log, "demand", "floor"), best_header_bid(log)
    blocked = log["demand"].eq_missing("exchange") & (best < log["floor"] - PRICE_TOLERANCE)
    return best.set(blocked.fill_null(False), 0.0)
