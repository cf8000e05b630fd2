"""Workers on several machines, joined by the collectives of MultiWorkerMirroredStrategy.

Each takes steps on its own rows, and they merge their weights every few steps. Exchanging
gradients instead would send every embedding that a batch used across the network at each step.
"""

import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.errors import FloorcastError
from floorcast.quiet import silenced
from floorcast.training.distributed.worker_group import (
    SINGLE_WORKER,
    Arrays,
    WorkerGroup,
    assign,
    values_of,
)

EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@contextmanager
def joined_workers() -> Iterator[WorkerGroup]:
    """The workers that TF_CONFIG describes. Enter it before any other use of TensorFlow."""
    gpus = tf.config.list_physical_devices("GPU")[:1]
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    index, size = place_in(os.environ.get("TF_CONFIG") or "{}")
    if size == 1:
        yield SINGLE_WORKER
        return
    try:
        yield Cluster(index, size)
    except tf.errors.OpError as error:
        raise FloorcastError(
            f"training stopped with {type(error).__name__}, as it does when another worker has "
            "failed. Start them all again to resume"
        ) from None


def place_in(tf_config: str) -> tuple[int, int]:
    """This worker's number, in which the chief is 0, and the count of workers."""
    try:
        config = json.loads(tf_config)
        if config == {}:
            return 0, 1
        jobs = config["cluster"]
        tasks = [(job, n) for job in ("chief", "worker") for n in range(len(jobs.get(job, [])))]
        addresses = [jobs[job][n] for job, n in tasks]
        ports = [int(address.rpartition(":")[2]) for address in addresses]
        if jobs.keys() <= {"chief", "worker"} and len(set(addresses)) == len(tasks) and all(ports):
            return tasks.index((config["task"]["type"], int(config["task"]["index"]))), len(tasks)
    except ValueError, LookupError, TypeError, AttributeError:
        pass
    raise FloorcastError(f"TF_CONFIG must list each worker once and name this one, as in {EXAMPLE}")


class Cluster(WorkerGroup):
    def __init__(self, index: int, size: int) -> None:
        self.index, self.size = index, size
        collectives = tf.distribute.experimental
        ring = collectives.CommunicationOptions(
            implementation=collectives.CommunicationImplementation.RING
        )
        with silenced():
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=ring)

    def gather(self, value: Any) -> list[Any]:
        return [json.loads(each) for each in self._gather_bytes(json.dumps(value).encode())]

    def gather_frames(self, frame: pl.DataFrame) -> list[pl.DataFrame]:
        return [pl.read_ipc(each) for each in self._gather_bytes(frame.write_ipc(None).getvalue())]

    def sum(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.array(self._strategy.reduce("SUM", tf.constant(array), axis=None))

    def from_chief(self, arrays: Arrays) -> Arrays:
        packed = io.BytesIO()
        np.savez(packed, *arrays if self.is_chief else ())
        return list(np.load(io.BytesIO(self._gather_bytes(packed.getvalue())[0])).values())

    def average(self, variables: Sequence[tf.Variable], weight: float) -> None:
        if total := sum(self.gather(float(weight))):
            assign(
                variables, self._sums([each * (weight / total) for each in values_of(variables)])
            )

    @contextmanager
    def merging(self, variables: Sequence[tf.Variable], weight: float) -> Iterator[None]:
        """Each row moves by the mean of the changes of the workers that changed it.

        A plain mean would dilute what one worker alone has learned about a rare value.
        """
        before = values_of(variables)
        yield
        changes = [
            (new - old) * weight for new, old in zip(values_of(variables), before, strict=True)
        ]
        votes = [
            (each.any(axis=-1, keepdims=True) if each.ndim > 1 else each != 0) * weight
            for each in changes
        ]
        sums = self._sums(changes + votes)
        for variable, old, change, voted in zip(
            variables, before, sums[: len(before)], sums[len(before) :], strict=True
        ):
            variable.assign(old + change / np.maximum(voted, 1))

    def _sums(self, arrays: Arrays) -> Arrays:
        """In one exchange."""
        flat = self.sum(np.concatenate([np.ravel(each) for each in arrays], dtype=np.float32))
        parts = np.split(flat, np.cumsum([each.size for each in arrays])[:-1])
        return [part.reshape(each.shape) for part, each in zip(parts, arrays, strict=True)]

    def _gather_bytes(self, own: bytes) -> list[bytes]:
        # The collectives carry numbers, in an order of their own. So each worker sends its index,
        # its length, and then its bytes as whole words.
        padded = np.frombuffer(own + bytes(-len(own) % 8), np.int64)
        message = tf.constant(np.r_[self.index, len(own), padded])
        words, parts = np.array(self._strategy.gather(message, axis=0)), [b""] * self.size
        while len(words):
            index, length = words[:2]
            end = 2 + -(-length // 8)
            parts[index], words = words[2:end].tobytes()[:length], words[end:]
        return parts
