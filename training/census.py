"""Finds the frequent values of a log in memory that does not grow with it."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.features.fields import FIELDS

Hashes = NDArray[np.uint64]

SKETCH_BITS = 23
# Each row of the sketch is indexed by its own bits of the hash.
SKETCH_SHIFTS = np.array([[0], [20], [41]], dtype=np.uint64)


class Census:
    """A count-min sketch, and for each field the values that it counts highest.

    The sketch never counts too few, so no frequent value is missed for want of a count.
    """

    def __init__(self, min_count: int, max_values: int) -> None:
        self._min_count, self._max_values = min_count, max_values
        self._sketch = np.zeros((len(SKETCH_SHIFTS), 1 << SKETCH_BITS), dtype=np.uint32)
        self._frequent = {field.column: np.empty(0, np.uint64) for field in FIELDS}

    def add(self, column: str, hashes: pl.Series) -> None:
        counted = hashes.value_counts(name="count")
        values = counted[:, 0].to_numpy()
        cells = _cells(values)
        totals = self._sketch[cells].min(axis=0) + counted["count"].to_numpy()
        for row, indices in zip(self._sketch, cells[1], strict=True):
            np.maximum.at(row, indices, totals)

        both = np.concatenate([self._frequent[column], values[totals >= self._min_count]])
        frequent = pl.Series(both).unique().sort().to_numpy()
        if len(frequent) > self._max_values:
            estimates = self._sketch[_cells(frequent)].min(axis=0)
            frequent = frequent[np.argpartition(estimates, -self._max_values)[-self._max_values :]]
        self._frequent[column] = frequent

    def frequent(self) -> Hashes:
        """Every value that may have been seen often enough, sorted."""
        return np.unique(np.concatenate(list(self._frequent.values())))


def _cells(values: Hashes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    indices = (values >> SKETCH_SHIFTS) & np.uint64((1 << SKETCH_BITS) - 1)
    return np.arange(len(SKETCH_SHIFTS))[:, None], indices.astype(np.int64)
