"""Finds the frequent values of a log in memory that does not grow with it."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.features._hasher import hash_value
from floorcast.features._vocabulary import Vocabulary
from floorcast.features.fields import FIELDS
from floorcast.settings.train import TrainSettings
from floorcast.training.distributed.worker_group import WorkerGroup

Hashes = NDArray[np.uint64]

SKETCH_BITS = 23
# Each row of the sketch is indexed by its own bits of the hash.
SKETCH_SHIFTS = np.array([[0], [20], [41]], dtype=np.uint64)
# A worker's own counts only estimate the whole log's, so it puts forward this many times as many.
SPARE_VALUES = 2


class FrequentValues:
    """A count-min sketch, and for each field the values that it counts highest.

    The sketch never counts too few, so no frequent value is missed for want of a count.
    """

    def __init__(self, min_count: int, max_values: int) -> None:
        self._min_count, self._max_values = min_count, SPARE_VALUES * max_values
        self._sketch = np.zeros((len(SKETCH_SHIFTS), 1 << SKETCH_BITS), dtype=np.uint32)
        # For each column, every value that may have been seen often enough.
        self.frequent = {field.column: np.empty(0, np.uint64) for field in FIELDS}

    def add(self, column: str, hashes: pl.Series) -> None:
        counted = hashes.value_counts(name="count")
        values = counted[:, 0].to_numpy()
        cells = _cells(values)
        totals = self._sketch[cells].min(axis=0) + counted["count"].to_numpy()
        for row, indices in zip(self._sketch, cells[1], strict=True):
            np.maximum.at(row, indices, totals)

        both = np.concatenate([self.frequent[column], values[totals >= self._min_count]])
        frequent = pl.Series(both).unique().sort().to_numpy()
        if len(frequent) > self._max_values:
            estimates = self._sketch[_cells(frequent)].min(axis=0)
            frequent = frequent[np.argpartition(estimates, -self._max_values)[-self._max_values :]]
        self.frequent[column] = frequent


def count_exactly(
    frequent_values: FrequentValues,
    hashes: Iterable[Hashes],
    settings: TrainSettings,
    workers: WorkerGroup,
    familiar: Hashes | None,
) -> tuple[Vocabulary, NDArray[np.int64], tuple[int, ...]]:
    """The vocabulary, the count of each of its indices, and the media types that were named.

    `hashes` holds each of this worker's rows once, as [rows, fields].
    """
    columns = list(frequent_values.frequent)
    familiar = np.empty(0, np.uint64) if familiar is None else familiar
    own = pl.DataFrame({"key": np.concatenate([familiar, *frequent_values.frequent.values()])})
    keys = pl.concat(workers.gather_frames(own))["key"].unique().sort().to_numpy()
    candidates = Vocabulary(columns, keys)
    # Fields with one seed share their values, so each such field has a row of counts to itself.
    seeds = [field.seed for field in FIELDS]
    turns = np.array([seeds[:at].count(seed) for at, seed in enumerate(seeds)])
    first_fields = np.array([seeds.index(seed) for seed in seeds])
    counts, first = (
        np.zeros((turns.max() + 1, len(candidates)), np.int64),
        np.zeros(len(candidates), np.int64),
    )
    for part in hashes:
        ids = candidates.encode(part)
        counts += np.bincount(
            (ids + turns * len(candidates)).ravel(), minlength=counts.size
        ).reshape(counts.shape)
        first[ids] = first_fields
    # All of the workers that met an index agree on the first field with its seed.
    met = np.asarray(counts.any(axis=0), np.int64)
    counts, first = workers.sum(counts), workers.sum(first) // np.maximum(workers.sum(met), 1)
    totals = counts.sum(axis=0)

    least = np.where(np.isin(keys, familiar), 1, settings.min_count)
    known = len(columns) + np.flatnonzero(totals[len(columns) :] >= least)
    # A shared value takes up room in the field that has it most.
    fields = first + len(columns) * counts.argmax(axis=0)
    ranked = pl.DataFrame({"id": known, "field": fields[known], "count": totals[known]})
    rank = pl.col("count").rank("ordinal", descending=True).over("field")
    known = ranked.filter(rank <= settings.max_values)["id"].to_numpy()

    # Only now is it settled which values are rare, however many the workers put forward.
    rare, values = np.zeros((2, len(columns)), np.int64)
    for at in range(len(columns)):
        own = counts[turns[at]] * (first == first_fields[at])
        rare[at], values[at] = own.sum() - own[known].sum(), np.count_nonzero(own[known])
    # A field that never varies tells nothing. A network needs some input all the same.
    varying = np.flatnonzero(values + (rare > 0) > 1)
    varying = varying if len(varying) else np.arange(1)
    media_ids = known[first[known] == columns.index("media_type")]
    media_types = set(keys[media_ids - len(columns)].tolist()) - {hash_value("media_type", "")}
    return (
        Vocabulary([columns[index] for index in varying], keys[known - len(columns)]),
        np.concatenate([rare[varying], totals[known]]),
        tuple(sorted(media_types)),
    )


def _cells(values: Hashes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    indices = (values >> SKETCH_SHIFTS) & np.uint64((1 << SKETCH_BITS) - 1)
    return np.arange(len(SKETCH_SHIFTS))[:, None], indices.astype(np.int64)
