"""An even sample of a log, in memory that does not grow with it."""

import numpy as np
import polars as pl

TICKET = "_ticket"


class EvenSample:
    """Each row draws a ticket. Whenever too many are kept, the highest that wins is halved."""

    def __init__(self, size: int) -> None:
        self._size, self._rng = size, np.random.default_rng(0)
        self._kept, self._highest = pl.DataFrame(), 1.0

    def add(self, log: pl.DataFrame) -> None:
        drawn = log.with_columns(pl.Series(TICKET, self._rng.random(log.height)))
        drawn = drawn.filter(pl.col(TICKET) < self._highest)
        # Text that is only filtered keeps alive all the text of the chunk that it came from.
        copied = drawn.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()
        self._kept = pl.concat([self._kept, pl.read_ipc(copied)], how="diagonal")
        while self._kept.height > 2 * self._size:
            self._highest /= 2
            self._kept = self._kept.filter(pl.col(TICKET) < self._highest).rechunk()

    def rows(self) -> pl.DataFrame:
        """The whole log, or from about `size` rows to twice that, in random order."""
        return self._kept.sort(TICKET).drop(TICKET)
