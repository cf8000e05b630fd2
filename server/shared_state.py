"""What the workers of one gateway share through its state folder. No fault there stops them."""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from floorcast.arrays import Floats
from floorcast.model_store.model import Model
from floorcast.pricing._drift import LEVEL_COLUMNS, OVERALL_KEY, v1_key
from floorcast.pricing.drift import levels
from floorcast.pricing.drift.adaptation import Adaptation
from floorcast.pricing.drift.evidence import Evidence
from floorcast.server.log import log
from floorcast.settings.policy import AdaptationSettings

# It is in each file's name, so another format's files are never opened.
FORMAT_VERSION = 2
# Enough for a rollback to find its own state again.
DRIFT_FILES_KEPT = 4
# A drift file starts with the checksum of its numbers, and their size in bytes.
HEADER_BYTES = 8
V1_SLOTS = 16_384


@contextmanager
def turn_at(lock: Path) -> Iterator[None]:
    """Wait for the other workers, unless the folder cannot hold a lock.

    `file_lock` would poll, and cost as much as logging some hundreds of outcomes.
    """
    with ExitStack() as held:
        with suppress(OSError):
            if not lock.parent.exists():
                lock.parent.mkdir(0o700, parents=True)
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


class SharedDrift(Adaptation):
    """Each worker prices from its own copy, so a file that is cut short cannot reach a floor."""

    def __init__(self, path: Path, settings: AdaptationSettings) -> None:
        super().__init__(settings.max_factor, 60 * settings.half_life_minutes)
        self._path, self._lock = path, path.with_name("drift.lock")
        # Of the file as it was last read or written.
        self._header = b""
        self._failing = False
        self._unshared_priced: list[tuple[int, float]] = []

    def note_priced(self, count: int, latest: float) -> None:
        """The other workers hear of them with the next change."""
        self._unshared_priced.append((count, latest))

    def note_replaced(self, count: int) -> None:
        with self._changing():
            super().note_replaced(count)

    def learn(self, evidence: Evidence, now: float, stands_for: float) -> None:
        with self._changing():
            super().learn(evidence, now, stands_for)

    def share(self) -> None:
        """Tell the other workers what this one has priced, and forget what is out of date."""
        now = time.time()
        kept = levels.current(self.levels, now, self.half_life)
        if self._unshared_priced or len(kept) < len(self.levels):
            with self._changing():
                self.levels = levels.current(self.levels, now, self.half_life)

    def refresh(self) -> None:
        """Take in what the other workers have learned."""
        if self._read(HEADER_BYTES) != self._header:
            with turn_at(self._lock):
                self._load()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with turn_at(self._lock):
            self._load()
            while self._unshared_priced:
                super().note_priced(*self._unshared_priced.pop(0))
            yield
            self._save()

    def _read(self, size: int = -1) -> bytes:
        with suppress(OSError):
            if self._path.is_file():
                with self._path.open("rb") as file:
                    return file.read(size)
        return b""

    def _load(self) -> None:
        stored = self._read()
        header, body = stored[:HEADER_BYTES], stored[HEADER_BYTES:]
        if header != self._header:
            self._header, body = header, body[: int.from_bytes(header[4:])]
            if body and header == _header_of(body):
                self.unpack(np.frombuffer(body))
            elif stored and not self._failing:
                log("drift_damaged", "warning", file=self._path, effect="the file is replaced")

    def _save(self) -> None:
        body = self.packed().tobytes()
        try:
            if not self._path.is_file():
                self._path.unlink(missing_ok=True)
                self._path.touch(0o600)
            # In place, since a rename costs more than the learning. A torn file fails its checksum.
            with self._path.open("r+b") as file:
                file.write(_header_of(body) + body)
            self._header, self._failing = _header_of(body), False
        except OSError as error:
            if not self._failing:
                log("drift_not_shared", "error", cause=f"{self._path}: {error.strerror}")
            self._failing = True


def shared_drift(state_dir: Path, model: Model, adaptation: AdaptationSettings) -> SharedDrift:
    auction = model.manifest.auction
    path = state_dir / f"drift-v{FORMAT_VERSION}-{auction}-{model.fingerprint}"
    drift = SharedDrift(path, adaptation)
    with suppress(OSError, ValueError):
        if (old := state_dir / f"drift-v1-{auction}-{model.fingerprint}").is_file():
            drift.tally.learned, drift.levels = _from_v1(np.fromfile(old), drift.bound)
    drift.refresh()
    with suppress(OSError):  # Another worker may be pruning too.
        files = sorted(state_dir.glob(f"drift-v*-{auction}-*"), key=lambda f: f.stat().st_mtime_ns)
        for unused in files[:-DRIFT_FILES_KEPT]:
            if model.fingerprint not in unused.name:
                unused.unlink()
    return drift


def _header_of(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4) + len(body).to_bytes(4)


def _from_v1(state: Floats, bound: float) -> tuple[float, Floats]:
    """The count of outcomes, and the levels. That format had no checksum, so every value is tested.

    It held four counts, and then a mean, a variance and a time: overall, and for each slot.
    """
    mean, variance, updated_at = state[4:].reshape(1 + V1_SLOTS, 3).T
    used = updated_at != 0
    sound = np.where(
        used,
        (np.abs(mean) <= bound + 1e-9) & (variance > 0) & (variance < 0.003) & (updated_at > 1e9),
        (mean == 0) & (variance == 0),
    )
    if not (sound.all() and 0 <= state[0] < 2**53):
        raise ValueError("damaged")
    table = np.zeros((len(mean), len(LEVEL_COLUMNS)))
    table[:, levels.KEY] = np.r_[OVERALL_KEY, v1_key(np.arange(V1_SLOTS))]
    table[:, levels.SHIFT] = table[:, levels.MEAN] = mean
    table[:, levels.UPDATED_AT] = updated_at
    return float(state[0]), table[used][::-1]
