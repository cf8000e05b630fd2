"""Turns rows that stand for several impressions into a row for each."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.logs.schema import counts_in
from floorcast.store.sql import Sql
from floorcast.store.store import Store

# A few rows may stand for billions, so past this many impressions a sample of them is drawn.
MOST_IMPRESSIONS = 2_000_000
# They are spelled out this many at a time, to keep memory level.
CHUNK_ROWS = 250_000


def one_by_one(store: Store, rows: Sql, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The same impressions, or an even sample of them, with no `count` column."""
    if "count" not in store.columns:
        yield from store.chunks(rows)
        return
    height, impressions, averaged = store.database.row(t"""
        SELECT count(*), coalesce(sum(coalesce(count, 1)::DOUBLE), 0), bool_or(averaged) FROM {rows}
    """)
    if impressions == height:
        yield from (chunk.drop("count") for chunk in store.chunks(rows))
        return
    if averaged:
        raise FloorcastError(
            "the log's prices are averages over many impressions, as in an Ad Manager report. "
            "They hide how bids are spread, so no model can be trained or judged on them. "
            "`floorcast audit` can use this log"
        )
    share = min(1.0, max(MOST_IMPRESSIONS, 2 * height) / impressions)
    if share < 1:
        notes.append(
            f"The rows stand for {impressions:,.0f} impressions. An even sample of about "
            f"{share * impressions:,.0f} of them was used."
        )
    rng = np.random.default_rng(0)
    for chunk in store.chunks(rows):
        copies = share * counts_in(chunk).to_numpy() + rng.random(chunk.height)
        # Shuffled, or one row's copies would fill a batch, and all of the held-out rows.
        order = rng.permutation(np.arange(chunk.height).repeat(copies.astype(np.int64)))
        for start in range(0, len(order), CHUNK_ROWS):
            yield chunk.drop("count")[order[start : start + CHUNK_ROWS]]
