"""Sales so large that a handful of them could decide a comparison."""

import numpy as np
import polars as pl

from floorcast.logs.cache import Cache
from floorcast.logs.schema import SCHEMA

# Revenues are counted in steps of a quarter of a doubling, from 2^-20 to 2^60.
STEPS_PER_DOUBLING, LOWEST, STEPS = 4, -20, 320
# The cap is this multiple of the revenue that all but a share of rows, or a handful, are below.
CAP_FACTOR, TOP_SHARE, HANDFUL = 2, 0.01, 20
# So that a whole batch in the wrong unit cannot lift it, it is at most this many medians.
MOST_MEDIANS = 100
LARGEST = pl.Schema(
    {name: SCHEMA[name] for name in ("timestamp", "auction", "arm")}
    | {"place": pl.String(), "line": pl.Int64(), "revenue": pl.Float64()}
)


class LargeSales:
    """The cap on one row's revenue, and the largest rows, from all that have been added."""

    def __init__(self, cache: Cache | None = None) -> None:
        self._counts, self.largest = pl.DataFrame({"rows": np.zeros(STEPS)}), LARGEST.to_frame()
        if cache:
            self._counts = cache.table("revenues", self._counts)
            self.largest = cache.table("largest", self.largest)

    def store(self, cache: Cache) -> None:
        cache.put("revenues", self._counts)
        cache.put("largest", self.largest)

    def add(self, rows: pl.DataFrame) -> None:
        """`rows` has the columns of LARGEST."""
        earned = rows["revenue"].to_numpy()
        steps = np.ceil(STEPS_PER_DOUBLING * (np.log2(earned[earned > 0]) - LOWEST))
        counts = np.bincount(steps.clip(0, STEPS - 1).astype(int), minlength=STEPS)
        self._counts = self._counts.with_columns(pl.col("rows") + counts)
        new = rows.filter(pl.col("revenue") > self.cap).select(list(LARGEST)).cast(LARGEST)
        self.largest = pl.concat([self.largest, new]).top_k(HANDFUL, by="revenue")

    @property
    def cap(self) -> float:
        below = self._counts["rows"].to_numpy().cumsum()
        half = below[-1] / 2
        top = max(below[-1] - max(TOP_SHARE * below[-1], HANDFUL), half)
        median, high = 2 ** (below.searchsorted([half, top]) / STEPS_PER_DOUBLING + LOWEST)
        return float(min(CAP_FACTOR * high, MOST_MEDIANS * median))
