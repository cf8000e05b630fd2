"""What the training loop needs of the other workers. This is the case of there being none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import tensorflow as tf
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]


class WorkerGroup:
    """Every worker must make the same calls in the same order. Each call waits for all."""

    index, size = 0, 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def part_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """This worker's part of rows that all have."""
        return rows.gather_every(self.size, self.index)

    def gather(self, value: Any) -> list[Any]:
        """Each worker's value, which JSON can hold."""
        return [value]

    def gather_frames(self, frame: pl.DataFrame) -> list[pl.DataFrame]:
        return [frame]

    def sum(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def from_chief(self, arrays: Arrays) -> Arrays:
        return arrays

    def average(self, variables: Sequence[tf.Variable], weight: float) -> None:
        """Set each variable to its weighted mean over the workers."""

    @contextmanager
    def merging(self, variables: Sequence[tf.Variable], weight: float) -> Iterator[None]:
        """Give every worker the changes that all of them make to `variables` in the block."""
        yield


SINGLE_WORKER = WorkerGroup()


def values_of(variables: Sequence[tf.Variable]) -> Arrays:
    return [each.numpy() for each in variables]


def assign(variables: Sequence[tf.Variable], values: Arrays) -> None:
    for each, value in zip(variables, values, strict=True):
        each.assign(value)
