"""Puts more rows than fit in memory in time order."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from floorcast.logs.chunks import at_least
from floorcast.logs.spool import Spool

RUN_ROWS, RUN_BYTES, ROW_GROUPS = 250_000, 64 * 2**20, 25


def in_time_order(
    chunks: Iterable[pl.DataFrame], folder: Path, time: str = "timestamp"
) -> Iterator[pl.DataFrame]:
    """Reads every chunk before it yields one. Sorted runs wait in `folder`, which is new.

    The chunks have the same columns, and a `time` in every row.
    """
    folder.mkdir()
    filled = (chunk for chunk in chunks if chunk.height)
    if (sample := next(filled, None)) is None:
        return
    # A row with an entry for each of many bidders is large.
    run_rows = min(RUN_ROWS, max(1000, int(RUN_BYTES * sample.height / sample.estimated_size())))
    spool, runs, marks = Spool(folder, run_rows // ROW_GROUPS), [], []
    for run in at_least(run_rows, chain([sample], filled)):
        run = run.sort(time, maintain_order=True)
        runs.append((spool.add(run), run[time][0], run[time][-1]))
        marks += run[time].gather_every(run_rows // 100 + 1).to_list()
    # A mark stands for a hundredth of a run, so about a run lies between each cut and the next.
    cuts = sorted(set(sorted(marks)[::100]))
    for start, end in zip(cuts, [*cuts[1:], None], strict=False):
        parts = [
            part for part, first, last in runs if last >= start and (end is None or first < end)
        ]
        rows = spool.scan(parts).filter(pl.col(time) >= start)
        rows = rows.filter(pl.col(time) < end) if end is not None else rows
        # Rows of one instant are shuffled, or they would come in the order of their files.
        yield rows.collect().sort(time, pl.int_range(pl.len()).hash())
