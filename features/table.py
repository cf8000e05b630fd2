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
    present = set(log.columns)
    if columns := [field.column for field in TEXT_FIELDS if field.column in present]:
        joined = log.select(pl.col(columns).str.join("").cast(pl.Binary)).row(0)
        sizes = log.select(pl.col(columns).str.len_bytes().fill_null(0))
        for column, text in zip(columns, joined, strict=True):
            impressions.hash_column(column, text, sizes[column].to_numpy())
    for numbers in log.select(number for column, number in NUMBERS.items() if column in present):
        impressions.numbers[:, list(NUMBERS).index(numbers.name)] = numbers.to_numpy()
    return impressions
