"""Turns rows that stand for several impressions into a row for each."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.logs.schema import counts_in
from floorcast.logs.spool import Spool, scratch_folder

# A few rows may stand for billions, so past this many impressions a sample of them is drawn.
MOST_IMPRESSIONS = 2_000_000
CHUNK_ROWS = 250_000


def one_by_one(
    chunks: Iterable[pl.DataFrame], notes: list[str], scratch_dir: Path | None = None
) -> Iterator[pl.DataFrame]:
    """The same impressions, or an even sample of them, with no `count` column."""
    rest, passed = iter(chunks), 0
    for chunk in rest:
        if "count" in chunk and (chunk["count"] != 1).any():
            with scratch_folder(scratch_dir) as scratch:
                yield from _repeated(chain([chunk], rest), passed, notes, Spool(scratch))
        else:
            passed += chunk.height
            yield chunk.drop("count", strict=False)


def _repeated(
    chunks: Iterator[pl.DataFrame], passed: int, notes: list[str], spool: Spool
) -> Iterator[pl.DataFrame]:
    rows, impressions = passed, float(passed)
    for chunk in chunks:
        if "averaged" in chunk and chunk["averaged"].any():
            raise FloorcastError(
                "the log's prices are averages over many impressions, as in an Ad Manager report. "
                "They hide how bids are spread, so no model can be trained or judged on them. "
                "`floorcast audit` can use this log"
            )
        spool.add(chunk)
        rows += chunk.height
        impressions += float(counts_in(chunk).cast(pl.Float64).sum())
    share = min(1.0, max(MOST_IMPRESSIONS, 2 * rows) / impressions)
    if share < 1 and passed:
        raise FloorcastError(
            f"the log stands for {impressions:,.0f} impressions, so it must be sampled from its "
            "first row on: name the files that have a count before the others"
        )
    if share < 1:
        notes.append(
            f"The rows stand for {impressions:,.0f} impressions. An even sample of about "
            f"{share * impressions:,.0f} of them was used."
        )
    rng = np.random.default_rng(0)
    for part in spool.scan_each():
        chunk = part.collect()
        copies = share * counts_in(chunk).to_numpy() + rng.random(chunk.height)
        # Shuffled, or one row's copies would fill a batch, and all of the held-out rows.
        order = rng.permutation(np.arange(chunk.height).repeat(copies.astype(np.int64)))
        for start in range(0, len(order), CHUNK_ROWS):
            yield chunk.drop("count", strict=False)[order[start : start + CHUNK_ROWS]]
