"""Brings together the rows that share a key, of more rows than fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from floorcast.logs.chunks import at_least
from floorcast.logs.spool import Spool

ROWS_IN_MEMORY, PILES = 250_000, 32


def in_whole_groups(
    chunks: Iterable[pl.DataFrame], key: str, scratch: Path, dealt: int = 1
) -> Iterator[pl.DataFrame]:
    """Chunks that each hold all rows of their keys, in no order. It reads every chunk first.

    `key` is a hash. Rows are dealt into piles on disk by its next digit, and so is each pile that
    is still too large.
    """
    runs = at_least(ROWS_IN_MEMORY, chunks)
    first = list(islice(runs, 2))
    if len(first) < 2:
        yield from first
        return
    piles, keys = [Spool(scratch) for _ in range(PILES)], set()
    for run in chain((first.pop(0) for _ in range(2)), runs):
        keys |= {run[key].min(), run[key].max()}
        digit = (pl.col(key) // dealt % PILES).alias("digit")
        for (number,), rows in run.group_by(digit):
            piles[number].add(rows)
    for pile in piles:
        parts = map(pile.take, list(pile.parts))
        if len(keys) > 1:
            yield from in_whole_groups(parts, key, scratch, dealt * PILES)
        elif pile.parts:
            yield pl.concat(parts, how="diagonal_relaxed")
