"""Rows as hashed batches, each in one currency and small enough for the model to take at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.features._hasher import Impressions
from floorcast.features.table import impressions_of

# Bounds the memory that the curves of a batch take.
BATCH_ROWS = 16_384


class Batch(NamedTuple):
    currency: str
    positions: NDArray[np.intp]
    impressions: Impressions


class Batches(NamedTuple):
    rows: int
    # Whether the rows have a `floor`, whose failure rate is then told.
    probed: bool
    each: Iterable[Batch]


def batches_of(log: pl.DataFrame | Batches) -> Batches:
    if isinstance(log, Batches):
        return log
    each = (
        Batch(currency, start + positions, impressions_of(part))
        for start in range(0, log.height, BATCH_ROWS)
        for currency, positions, part in by_currency(log.slice(start, BATCH_ROWS))
    )
    return Batches(log.height, "floor" in log, each)


def by_currency(log: pl.DataFrame) -> Iterator[tuple[str, NDArray[np.intp], pl.DataFrame]]:
    """Each currency of a log, with the positions of its rows and the rows themselves."""
    if "currency" not in log:
        yield "", np.arange(log.height), log
        return
    currencies = log["currency"].fill_null("")
    for currency in currencies.unique():
        own = currencies == currency
        yield currency, np.flatnonzero(own.to_numpy()), log if own.all() else log.filter(own)
