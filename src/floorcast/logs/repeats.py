"""Tells the rows that have been seen before, in eight bytes a row."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.logs.cells import NOTHING

KEY = ("request_id", "impression_id")
NO_ID = [spell(word) for word in NOTHING for spell in (str.lower, str.upper, str.title)]
# Runs stop merging at this length, so that a merge never doubles the memory in use.
LONGEST_RUN = 4_000_000


class Repeats:
    def __init__(self) -> None:
        # Sorted hashes of the keys so far. Short runs are merged as they come.
        self._runs: list[NDArray[np.uint64]] = []

    def drop(self, log: pl.DataFrame) -> pl.DataFrame:
        """The rows whose key is new, or that lack part of it."""
        if not all(name in log for name in KEY):
            return log
        keyed = (
            log.select(KEY)
            .with_row_index()
            .filter(pl.all_horizontal(~pl.col(KEY).is_in(NO_ID).fill_null(True)))
            .select("index", hash=pl.struct(KEY).hash())
        )
        if keyed.is_empty():
            return log
        hashes, first = np.unique(keyed["hash"].to_numpy(), return_index=True)
        new = np.ones(len(hashes), dtype=bool)
        for run in self._runs:
            new &= run.take(run.searchsorted(hashes), mode="clip") != hashes
        self._add(hashes[new])
        keep, rows = np.ones(log.height, dtype=bool), keyed["index"].to_numpy()
        keep[rows] = False
        keep[rows[first[new]]] = True
        return log if keep.all() else log.filter(keep)

    def _add(self, run: NDArray[np.uint64]) -> None:
        while self._runs and len(self._runs[-1]) <= min(2 * len(run), LONGEST_RUN):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        if len(run):
            self._runs.append(run)
