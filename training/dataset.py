"""A log, hashed once and kept on disk in blocks, so that memory does not grow with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.errors import FloorcastError
from floorcast.features._hasher import hash_value
from floorcast.features._vocabulary import Vocabulary
from floorcast.features.fields import FIELDS
from floorcast.features.table import impressions_of
from floorcast.settings.train import Train
from floorcast.training.census import Census

MIN_ROWS, MIN_SALES = 500, 100
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 200_000
SAMPLE_ROWS = 200_000
BLOCK_ROWS, WINDOW_BLOCKS = 16_384, 32

HASHES = [f"#{field.column}" for field in FIELDS]
OPTIONAL_PRICES = ("soft_floor", "top_bid", "second_bid")


@dataclass
class Dataset:
    """Each frame has HASHES, `timestamp`, `floor`, `sold`, `price`, OPTIONAL_PRICES,
    `best_header_bid` and `lowest_header_bid`."""

    blocks: list[Path]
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
        return self.sales > 0.999 * self.rows and bool((self.sample["floor"] > 0).any())

    def ids(self, rows: pl.DataFrame) -> NDArray[np.int32]:
        return self.vocabulary.encode(_hash_matrix(rows))

    def windows(self, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        """Every training row once. Each window mixes blocks from all over the log."""
        order = rng.permutation(len(self.blocks))
        for part in np.array_split(order, -(-len(order) // WINDOW_BLOCKS)):
            yield pl.read_parquet([self.blocks[index] for index in part], glob=False)


def gather(chunks: Iterable[pl.DataFrame], settings: Train, scratch: Path, seed: int) -> Dataset:
    """Read a log once. Raises FloorcastError if it is too small to learn from."""
    rng = np.random.default_rng(seed)
    census = Census(settings.min_count, settings.max_values)
    blocks: list[Path] = []
    latest = sample = pl.DataFrame()
    rows = sales = 0
    demands: set[str] = set()

    def store(frame: pl.DataFrame) -> None:
        for block in frame.iter_slices(BLOCK_ROWS):
            blocks.append(scratch / f"{len(blocks)}.parquet")
            block.write_parquet(blocks[-1], compression="lz4", statistics=False)

    for chunk in chunks:
        hashed = _hashed(chunk)
        for field, column in zip(FIELDS, HASHES, strict=True):
            census.add(field.column, hashed[column])
        rows, sales = rows + chunk.height, sales + int(chunk["sold"].sum())
        demands.update(chunk["demand"].drop_nulls().unique() if "demand" in chunk else ())

        lottery = hashed.with_columns(ticket=rng.random(hashed.height))
        lottery = lottery.filter(pl.col("ticket") < 2 * SAMPLE_ROWS / rows)
        sample = pl.concat([sample, lottery], how="diagonal").sort("ticket").head(SAMPLE_ROWS)
        latest = pl.concat([latest, hashed], how="diagonal").sort("timestamp", maintain_order=True)
        store(latest.head(-MAX_HELD_OUT))
        latest = latest.tail(MAX_HELD_OUT)

    if rows < MIN_ROWS or sales < MIN_SALES:
        raise FloorcastError(
            f"the log is too small to learn from: it has {rows:,} rows and {sales:,} sales, and "
            f"training needs at least {MIN_ROWS} rows and {MIN_SALES} sales"
        )
    if len(demands) > 1:
        raise FloorcastError(
            f"the logs mix the bids of {' and '.join(sorted(demands))} demand; train one model each"
        )
    held = min(int(rows * HELD_OUT_SHARE), MAX_HELD_OUT)
    store(latest.head(-held))
    held_out = latest.tail(held)
    vocabulary, counts, media_types = _count_exactly(census, blocks, held_out, settings.min_count)
    demand = next(iter(demands), None)
    return Dataset(blocks, held_out, sample, rows, sales, vocabulary, counts, media_types, demand)


def _hashed(chunk: pl.DataFrame) -> pl.DataFrame:
    impressions = impressions_of(chunk)
    impressions.hash_numbers(1.0, np.nan)

    def column(name: str, dtype: pl.DataType) -> pl.Expr:
        return pl.col(name) if name in chunk else pl.lit(None, dtype).alias(name)

    header_bids = column("header_bids", pl.List(pl.Float64()))
    outcomes = chunk.select(
        "floor",
        "sold",
        column("timestamp", pl.Datetime("us", "UTC")),
        *(column(name, pl.Float64()) for name in ("price", *OPTIONAL_PRICES)),
        best_header_bid=header_bids.list.max(),
        lowest_header_bid=header_bids.list.min(),
    )
    return outcomes.hstack(pl.DataFrame(impressions.hashes, schema=HASHES, orient="row"))


def _hash_matrix(rows: pl.DataFrame) -> NDArray[np.uint64]:
    return rows.select(HASHES).to_numpy(order="c")


def _count_exactly(
    census: Census, blocks: list[Path], held_out: pl.DataFrame, min_count: int
) -> tuple[Vocabulary, NDArray[np.int64], tuple[int, ...]]:
    """The vocabulary, the count of each of its indices, and the media types that were named."""
    columns = [field.column for field in FIELDS]
    candidates = Vocabulary(columns, census.frequent())
    counts = np.zeros(len(candidates), dtype=np.int64)
    lowest, highest = np.full(len(columns), len(candidates)), np.zeros(len(columns), np.int64)
    media_ids: set[int] = set()
    for start in range(0, len(blocks) + 8, 8):
        paths = blocks[start : start + 8]
        ids = candidates.encode(
            _hash_matrix(pl.read_parquet(paths, glob=False) if paths else held_out)
        )
        counts += np.bincount(ids.ravel(), minlength=len(counts))
        lowest, highest = np.minimum(lowest, ids.min(axis=0)), np.maximum(highest, ids.max(axis=0))
        media_ids.update(pl.Series(ids[:, columns.index("media_type")]).unique())

    known = counts[len(columns) :] >= min_count
    # A field that never varies tells nothing. A network needs some input all the same.
    varying = np.flatnonzero(lowest < highest) if (lowest < highest).any() else np.arange(1)
    vocabulary = Vocabulary([columns[index] for index in varying], candidates.keys[known])
    media_types = {
        int(candidates.keys[id - len(columns)]) for id in media_ids if id >= len(columns)
    }
    return (
        vocabulary,
        np.concatenate([counts[varying], counts[len(columns) :][known]]),
        tuple(sorted(media_types - {hash_value("media_type", "")})),
    )
