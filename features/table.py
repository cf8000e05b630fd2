"""Impressions from the columns of a log."""

import polars as pl

from floorcast.features._hasher import Impressions
from floorcast.features.fields import TEXT_FIELDS

# In the order of the hasher's `Numbers`. The logged floor is the one to probe.
NUMBERS = {
    "timestamp": pl.col("timestamp").dt.epoch("us") / 1e6,
    "header_bids": pl.col("header_bids").list.max().fill_null(0.0),
    "current_floor": pl.col("current_floor"),
    "min_floor": pl.col("min_floor"),
    "floor": pl.col("floor"),
}


def impressions_of(log: pl.DataFrame) -> Impressions:
    """Hash a log's text fields. Absent columns are absent values."""
    impressions = Impressions(log.height)
    if log.is_empty():
        return impressions
    for field in TEXT_FIELDS:
        if field.column in log.columns:
            values = log[field.column].fill_null("")
            joined = values.str.join("").cast(pl.Binary).item()
            impressions.hash_column(field.column, joined, values.str.len_bytes().to_numpy())
    for position, (column, number) in enumerate(NUMBERS.items()):
        if column in log.columns:
            impressions.numbers[:, position] = log.select(number).to_series().to_numpy()
    return impressions
