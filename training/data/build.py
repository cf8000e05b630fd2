"""Reads a log once, and makes a Dataset of it."""

import hashlib
from collections.abc import Iterable
from itertools import batched, chain
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.features.fields import FIELDS
from floorcast.features.table import impressions_of
from floorcast.logs.chunks import at_least, one_ahead
from floorcast.logs.keys import key
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import with_absent
from floorcast.measurement.explored import MOST_ROWS, explore_centres
from floorcast.settings.train import TrainSettings
from floorcast.store.parts import Parts
from floorcast.training.data.bids import with_bids
from floorcast.training.data.dataset import HASHES, OPTIONAL_PRICES, Dataset, hash_matrix
from floorcast.training.data.frequent_values import FrequentValues, Hashes, count_exactly
from floorcast.training.distributed.worker_group import SINGLE_WORKER, WorkerGroup

MIN_ROWS, MIN_SALES = 500, 100
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 200_000
SAMPLE_ROWS = DRAWN_BIDS_ROWS = 200_000
BLOCK_ROWS = 16_384


class TooFewRows(FloorcastError):
    """The log is too small to learn from."""


def build_dataset(
    chunks: Iterable[pl.DataFrame],
    settings: TrainSettings,
    scratch: Path,
    seed: int,
    workers: WorkerGroup = SINGLE_WORKER,
    familiar: Hashes | None = None,
) -> Dataset:
    """Read a log, or this worker's share of one, once. Raises TooFewRows.

    The `familiar` values join the vocabulary however seldom they occur.
    """
    # A value that is frequent in the whole log has its part of the count in some share.
    frequent_values = FrequentValues(-(-settings.min_count // workers.size), settings.max_values)
    blocks, latest = Parts(scratch), pl.DataFrame()
    own_sample = EvenSample(SAMPLE_ROWS, seed + workers.index)
    own_explored = EvenSample(MOST_ROWS, seed + workers.index)
    own_drawn_bids = EvenSample(DRAWN_BIDS_ROWS, seed + workers.index)
    own_rows = sales = uncentred = 0
    demands: set[str] = set()
    digest = hashlib.sha256()

    def store(frame: pl.DataFrame) -> None:
        for block in frame.iter_slices(BLOCK_ROWS):
            blocks.add(block)

    for chunk in at_least(BLOCK_ROWS, chunks):
        hashed = _hashed(chunk)
        digest.update(hashed.hash_rows().to_numpy().tobytes() + b"end of chunk")
        hashed = with_bids(hashed.hstack(_exploration(chunk)), chunk)
        if not (drawn := hashed.filter("drawn")).is_empty():
            own_drawn_bids.add(drawn)
        if not (drawn := hashed.drop_nulls("centre")).is_empty():
            digest.update(drawn["centre"].to_numpy().tobytes())
            own_explored.add(drawn.drop("bids"))
        uncentred += int(hashed["explored"].sum()) - drawn.height
        for field, column in zip(FIELDS, HASHES, strict=True):
            frequent_values.add(field.column, hashed[column])
        own_rows, sales = own_rows + chunk.height, sales + int(chunk["sold"].sum())
        demands.update(chunk["demand"].drop_nulls().unique() if "demand" in chunk else ())

        own_sample.add(hashed)
        latest = _in_time_order([latest, hashed])
        store(latest.head(-MAX_HELD_OUT))
        latest = latest.tail(MAX_HELD_OUT)

    shares = workers.gather([own_rows, sales, sorted(demands), digest.hexdigest(), uncentred])
    rows, sales = (sum(share[at] for share in shares) for at in (0, 1))
    demands = {demand for share in shares for demand in share[2]}
    if rows < MIN_ROWS or sales < MIN_SALES:
        raise TooFewRows(
            f"the log is too small to learn from: it has {rows:,} rows and {sales:,} sales, and "
            f"training needs at least {MIN_ROWS} rows and {MIN_SALES} sales"
        )
    if len(demands) > 1:
        raise FloorcastError(
            f"the logs mix the bids of {' and '.join(sorted(demands))} demand; train one model each"
        )
    held = min(int(rows * HELD_OUT_SHARE), MAX_HELD_OUT) * own_rows // rows
    store(latest.head(latest.height - held))
    held_out = _in_time_order(workers.gather_frames(latest.tail(held)))
    sample = own_sample.rows(workers.gather_frames(own_sample.with_tickets()))
    explored = own_explored.rows(workers.gather_frames(own_explored.with_tickets()))
    drawn_bids = own_drawn_bids.rows(workers.gather_frames(own_drawn_bids.with_tickets()))
    parts = map(blocks.read, batched(range(len(blocks.files)), 8, strict=False))
    hashes = map(hash_matrix, chain(parts, [held_out] if workers.is_chief else []))
    vocabulary, counts, media_types = count_exactly(
        frequent_values, one_ahead(hashes), settings, workers, familiar
    )
    return Dataset(
        blocks, held_out, sample, rows, sales, vocabulary, counts, media_types,
        demand=next(iter(demands), None), digest=" ".join(share[3] for share in shares),
        workers=workers, explored=explored, uncentred_rows=sum(share[4] for share in shares),
        drawn_bids=sample.clear() if drawn_bids.is_empty() else drawn_bids,
    )  # fmt: skip


def _in_time_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(frames, how="diagonal")
    return rows if rows["timestamp"].is_sorted() else rows.sort("timestamp", maintain_order=True)


def _exploration(chunk: pl.DataFrame) -> pl.DataFrame:
    return with_absent(chunk, "arm", "request_id").select(
        explored=pl.col("arm").eq_missing("explore"),
        centre=explore_centres(chunk),
        draw=key("request_id"),
    )


def _hashed(chunk: pl.DataFrame) -> pl.DataFrame:
    impressions = impressions_of(chunk)
    impressions.hash_numbers(1.0, np.nan)

    outcomes = with_absent(chunk, "timestamp", "price", "header_bids", *OPTIONAL_PRICES).select(
        "floor",
        "sold",
        "timestamp",
        "price",
        *OPTIONAL_PRICES,
        best_header_bid=pl.col("header_bids").list.max(),
        lowest_header_bid=pl.col("header_bids").list.min(),
    )
    return outcomes.hstack(pl.DataFrame(impressions.hashes, schema=HASHES, orient="row"))
