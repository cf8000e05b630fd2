"""The state of an unfinished fit, kept beside the models so that another machine can resume it."""

import hashlib
import json
import time
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from floorcast.atomic import replacing
from floorcast.training.distributed.worker_group import Arrays, WorkerGroup

# It is in each file's name, so another format's files are never opened.
FORMAT_VERSION = 1
PREFIX = ".checkpoint-"


class Saved(NamedTuple):
    position: dict[str, Any]
    arrays: Arrays


class Checkpoint:
    """One file, named after all that decides the result. Only the chief reads and writes it."""

    def __init__(
        self, models: Path, inputs: list[Any], seconds: float, workers: WorkerGroup
    ) -> None:
        digest = hashlib.sha256(json.dumps([version("floorcast"), *inputs]).encode()).hexdigest()
        self._path = models / f"{PREFIX}v{FORMAT_VERSION}-{digest[:32]}.npz"
        self._seconds, self._workers = seconds, workers
        self._saved_at = time.monotonic()
        self.was_loaded = False

    def is_due(self) -> bool:
        return any(self._workers.gather(time.monotonic() - self._saved_at >= self._seconds))

    def save(self, position: dict[str, Any], arrays: Arrays) -> None:
        """Each worker has its own position, and all have the same arrays."""
        positions = json.dumps(self._workers.gather(position))
        if self._workers.is_chief:
            with replacing(self._path) as draft:
                np.savez(draft, positions, *arrays)
        self._saved_at = time.monotonic()

    def load(self) -> Saved | None:
        """None if there is no checkpoint, or a damaged one."""
        try:
            arrays = list(np.load(self._path).values()) if self._workers.is_chief else []
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            arrays = []
        if not (arrays := self._workers.from_chief(arrays)):
            return None
        self.was_loaded = True
        return Saved(json.loads(arrays[0].item())[self._workers.index], arrays[1:])

    def remove(self) -> None:
        if self._workers.is_chief:
            self._path.unlink(missing_ok=True)
