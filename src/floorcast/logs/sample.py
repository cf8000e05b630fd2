"""An even sample of a log, in memory that does not grow with it."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from floorcast.logs.chunks import compacted

TICKET = "_ticket"


class EvenSample:
    """Each row draws a random ticket, and the `size` lowest tickets are the sample."""

    def __init__(self, size: int, seed: int = 0) -> None:
        self._size, self._rng = size, np.random.default_rng(seed)
        self._kept, self._highest = pl.DataFrame(schema={TICKET: pl.Float64}), 1.0

    def add(self, log: pl.DataFrame) -> None:
        drawn = log.with_columns(pl.Series(TICKET, self._rng.random(log.height)))
        drawn = drawn.filter(pl.col(TICKET) < self._highest)
        self._kept = pl.concat([self._kept, compacted(drawn)], how="diagonal")
        if self._kept.height > 1.25 * self._size:
            self._highest = self._kept[TICKET].sort()[self._size - 1]
            self._kept = self._kept.filter(pl.col(TICKET) <= self._highest)

    def with_tickets(self) -> pl.DataFrame:
        """The sample, in the form that `rows` takes from the samples of other shares of the log."""
        return self._lowest(self._kept)

    def rows(self, shares: Iterable[pl.DataFrame] | None = None) -> pl.DataFrame:
        """At most `size` rows in random order: of this log, or of all the `shares` together."""
        kept = self._kept if shares is None else pl.concat(shares, how="diagonal")
        return self._lowest(kept).drop(TICKET)

    def _lowest(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows[rows[TICKET].arg_sort().head(self._size)]
