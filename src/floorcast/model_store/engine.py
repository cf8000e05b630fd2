"""Runs a model: embedding indices in, curves out."""

import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from floorcast.quiet import silenced

Ids = NDArray[np.int32]
Curves = NDArray[np.float32]
# Gives the seconds left before the caller's deadline, or None if it has none.
TimeRemaining = Callable[[], float | None]

# Larger batches are no faster for each row: their tensors fall out of the cache.
BATCH_SIZES = (1, 2, 4, 8, 16, 24, 32)
_greeted = threading.Event()


class Engine(Protocol):
    def curves(self, ids: Ids, time_remaining: TimeRemaining | None = None) -> Curves:
        """[rows, curves, prices] for one or more rows. Safe to call from several threads."""


class EmbeddedEngine:
    """LiteRT in this process, with an interpreter for each batch size since resizing is slow."""

    def __init__(self, flatbuffer: bytes) -> None:
        self._lock = threading.Lock()
        if not _greeted.is_set():
            # LiteRT announces itself on standard error, once in each process.
            with silenced():
                Interpreter(model_content=flatbuffer, num_threads=1).allocate_tensors()
            _greeted.set()
        # By the number of rows: the smallest interpreter that fits them, and an input of its size.
        self._fitting: dict[int, tuple[Interpreter, Ids]] = {}
        for size in BATCH_SIZES:
            interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
            (ids,), (curves,) = interpreter.get_input_details(), interpreter.get_output_details()
            self._input, self._output = ids["index"], curves["index"]
            interpreter.resize_tensor_input(self._input, [size, ids["shape"][1]])
            interpreter.allocate_tensors()
            padded = np.zeros((size, ids["shape"][1]), np.int32)
            for rows in range(1, size + 1):
                self._fitting.setdefault(rows, (interpreter, padded))
            self.curves(padded)

    def curves(self, ids: Ids, time_remaining: TimeRemaining | None = None) -> Curves:
        rows, largest = len(ids), BATCH_SIZES[-1]
        if rows > largest:
            starts = range(0, rows, largest)
            return np.concatenate([self.curves(ids[start : start + largest]) for start in starts])
        # A few spare rows cost less than a second run.
        interpreter, padded = self._fitting[rows]
        with self._lock:
            padded[:rows] = ids
            interpreter.set_tensor(self._input, padded)
            interpreter.invoke()
            curves: Curves = interpreter.get_tensor(self._output)
        return curves[:rows]
