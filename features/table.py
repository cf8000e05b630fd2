"""Impressions from the columns of a log."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.features._hasher import NUMBER_COLUMNS, Impressions
from floorcast.features.fields import TEXT_FIELDS

# For each field of the hasher's `Numbers`, the log column that it is read from, and how.
SOURCES = {
    "timestamp": ("timestamp", pl.col("timestamp").dt.epoch("us") / 1e6),
    "header_bid": ("header_bids", pl.col("header_bids").list.max().fill_null(0.0)),
    "current_floor": ("current_floor", pl.col("current_floor")),
    "min_floor": ("min_floor", pl.col("min_floor")),
    "probe_floor": ("floor", pl.col("floor")),
}
NUMBERS = dict(SOURCES[name] for name in NUMBER_COLUMNS)


class Text(NamedTuple):
    column: str
    # Its values end to end, and the size of each in bytes.
    joined: bytes
    sizes: NDArray[np.uint32]


def impressions_of(log: pl.DataFrame) -> Impressions:
    """Hash a log's text fields. Absent columns are absent values."""
    impressions = Impressions(log.height)
    for text in texts_of(log):
        impressions.hash_column(*text)
    impressions.numbers[:] = numbers_of(log)
    return impressions


def texts_of(log: pl.DataFrame) -> list[Text]:
    present = set(log.columns)
    columns = [field.column for field in TEXT_FIELDS if field.column in present]
    if not columns or log.is_empty():
        return []
    joined = log.select(pl.col(columns).str.join("").cast(pl.Binary)).row(0)
    sizes = log.select(pl.col(columns).str.len_bytes().fill_null(0))
    return [Text(own.name, text, own.to_numpy()) for text, own in zip(joined, sizes, strict=True)]


def numbers_of(log: pl.DataFrame) -> NDArray[np.float64]:
    """[rows, NUMBER_COLUMNS]. What is absent is NaN, but for a header bid, which is 0."""
    numbers, present = np.full((log.height, len(NUMBERS)), np.nan), set(log.columns)
    numbers[:, list(NUMBERS).index("header_bids")] = 0
    for column in log.select(number for name, number in NUMBERS.items() if name in present):
        numbers[:, list(NUMBERS).index(column.name)] = column.to_numpy()
    return numbers
