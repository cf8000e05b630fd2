"""Streams of chunks."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Has another thread make the next item while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def at_least(rows: int, chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Joins small chunks, as from a folder of small files, since each chunk has a fixed cost."""
    waiting: list[pl.DataFrame] = []
    count = 0
    for chunk in chunks:
        waiting.append(chunk)
        count += chunk.height
        if count >= rows:
            yield pl.concat(waiting, how="diagonal_relaxed")
            waiting, count = [], 0
    if count:
        yield pl.concat(waiting, how="diagonal_relaxed")


def share_of(chunks: Iterable[pl.DataFrame], worker: int, workers: int) -> Iterator[pl.DataFrame]:
    """Deals the rows to the workers in turn, and gives one worker's."""
    dealt = 0
    for chunk in chunks:
        if (own := chunk.gather_every(workers, (worker - dealt) % workers)).height:
            yield own
        dealt += chunk.height


def compacted(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy. Text that is only filtered keeps alive all the text of the chunk it came from."""
    return pl.read_ipc(rows.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())
