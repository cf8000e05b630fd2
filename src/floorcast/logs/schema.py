"""The columns of a log, and their types once it has been read."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.features.fields import TEXT_FIELDS

FEATURE_COLUMNS = tuple(field.column for field in TEXT_FIELDS)

PRICE_COLUMNS = (
    "current_floor", "min_floor", "floor", "price", "top_bid", "second_bid", "soft_floor",
    "explore_centre", "true_top_bid", "true_second_bid",
)  # fmt: skip

# One bidder in one auction. `floor` is what it was told, and null means the row's floor. `price` is
# null for no bid. `centre` is the floor that an explored one was drawn around.
BID_PRICES = ("floor", "price", "centre")
BID: dict[str, pl.DataType] = {"bidder": pl.String(), **dict.fromkeys(BID_PRICES, pl.Float64())}

SCHEMA: dict[str, pl.DataType] = {
    "timestamp": pl.Datetime("us", "UTC"),
    **dict.fromkeys(FEATURE_COLUMNS, pl.String()),
    "header_bids": pl.List(pl.Float64()),
    **dict.fromkeys(PRICE_COLUMNS, pl.Float64()),
    "currency": pl.String(),
    "sold": pl.Boolean(),
    "auction": pl.String(),
    "request_id": pl.String(),
    "impression_id": pl.String(),
    "arm": pl.String(),
    "floor_probability": pl.Float64(),
    "model_version": pl.String(),
    # Whose bids the row describes: "exchange" or "header".
    "demand": pl.String(),
    "bids": pl.List(pl.Struct(BID)),
    # How many impressions the row stands for. Null means one.
    "count": pl.Int64(),
    # The price is the mean of those impressions' prices, which differed.
    "averaged": pl.Boolean(),
}
# What a table with a row for each bid has besides.
BID_TABLE_COLUMNS = ("bidder", "bid")

# Text that starts like this is written to CSV after an apostrophe, lest a spreadsheet run it.
FORMULA = r"'*\s*[=+\-@]"


def with_absent(log: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The log, with an empty column for each of `names` that it does not have."""
    absent = (name for name in names if name not in log)
    return log.hstack([pl.Series(name, dtype=SCHEMA[name]).clear(log.height) for name in absent])


def prices_in(log: pl.DataFrame, name: str) -> NDArray[np.float64]:
    """NaN where a price is absent, or the whole column is."""
    return log[name].to_numpy() if name in log else np.full(log.height, np.nan)


def counts_in(log: pl.DataFrame) -> pl.Series:
    """How many impressions each row stands for."""
    return with_absent(log, "count")["count"].fill_null(1)


def best_header_bid(log: pl.DataFrame) -> pl.Series:
    """The highest of each row's header bids, or 0."""
    return with_absent(log, "header_bids")["header_bids"].list.max().fill_null(0.0)
