"""A log, hashed once and kept on disk in blocks, so that memory does not grow with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.auction import looks_like_wins_only
from floorcast.features._vocabulary import Vocabulary
from floorcast.features.fields import FIELDS
from floorcast.store.parts import Parts
from floorcast.training.distributed.worker_group import WorkerGroup

WINDOW_BLOCKS = 32
RECENT_SHARE = 0.25
# In a shorter log, what looks like a change of the market is the time of day.
SHORTEST_SPAN = timedelta(days=3)
HASHES = [f"#{field.column}" for field in FIELDS]
OPTIONAL_PRICES = ("soft_floor", "top_bid", "second_bid")


@dataclass
class Dataset:
    """Each frame has HASHES, `timestamp`, `floor`, `sold`, `price`, OPTIONAL_PRICES,
    `best_header_bid`, `lowest_header_bid`, `explored`, `centre`, `draw`, `bids`, `drawn` and
    `mixed`."""

    # This worker's rows. All else describes the whole log, and is the same on every worker.
    blocks: Parts
    # The latest rows, which are in no block.
    held_out: pl.DataFrame
    # Drawn evenly from the whole log.
    sample: pl.DataFrame
    rows: int
    sales: int
    vocabulary: Vocabulary
    # How many rows have each embedding index.
    counts: NDArray[np.int64]
    media_types: tuple[int, ...]
    demand: str | None
    # Differs if any row does.
    digest: str
    workers: WorkerGroup
    # The explored rows that have a centre, or a large sample of them, and how many have none.
    explored: pl.DataFrame
    uncentred_rows: int
    # The rows whose `bids` have random floors, or a large sample of them.
    drawn_bids: pl.DataFrame

    @property
    def training_rows(self) -> int:
        return self.rows - self.held_out.height

    @property
    def latest_row(self) -> datetime | None:
        latest: datetime | None = self.held_out["timestamp"][-1]
        return latest

    @cached_property
    def wins_only(self) -> bool:
        """Whether unsold impressions seem to have been left out of the log."""
        return looks_like_wins_only(self.sales, self.rows) and bool(
            (self.sample["floor"] > 0).any()
        )

    def recent(self, with_held_out: bool) -> pl.DataFrame:
        """The latest RECENT_SHARE of the sample, up to its end or up to the held-out rows."""
        rows = self.sample.drop_nulls("timestamp").sort("timestamp", maintain_order=True)
        if rows.is_empty() or rows["timestamp"][-1] - rows["timestamp"][0] < SHORTEST_SPAN:
            return rows.clear()
        if not with_held_out:
            rows = rows.filter(pl.col("timestamp") < self.held_out["timestamp"].min())
        return rows.tail(int(RECENT_SHARE * self.sample.height))

    def ids(self, rows: pl.DataFrame) -> NDArray[np.int32]:
        return self.vocabulary.encode(hash_matrix(rows))

    def windows(self, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        """Every training row once."""
        return map(self.read, self.deal(rng))

    def deal(self, rng: np.random.Generator) -> list[list[int]]:
        """Every block once, in windows from all over the log. All workers get as many windows."""
        order = rng.permutation(len(self.blocks.files))
        count = max(self.workers.gather(-(-len(order) // WINDOW_BLOCKS)))
        return [part.tolist() for part in np.array_split(order, count)]

    def read(self, window: list[int]) -> pl.DataFrame:
        return self.blocks.read(window) if window else self.held_out.clear()


def hash_matrix(rows: pl.DataFrame) -> NDArray[np.uint64]:
    return rows.select(HASHES).to_numpy(order="c")
