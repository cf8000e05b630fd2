"""What the workers of one gateway share through mapped files: drift, and the outcomes heard."""

import fcntl
import hashlib
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from floorcast.online._drift import STATE_DOUBLES, Drift
from floorcast.pricing.store import Model
from floorcast.server.log import log
from floorcast.settings.policy import Adaptation

# It is in each file's name, so another format's files are never opened.
FORMAT_VERSION = 1
# Enough for a rollback to find its own state again.
DRIFT_FILES_KEPT = 4
# Two million keys. One is all but sure to be remembered for the next 300,000.
BUCKETS, KEYS_IN_A_BUCKET, KEY_BYTES = 2**18, 8, 8


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """Open or create a private file, and keep out every other thread and process that locks it."""
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A mapping would otherwise keep the lock.


def _mapped(path: Path, size: int) -> mmap.mmap:
    """The file's memory, which is zeros if the file is new or damaged."""
    with locked(path) as file:
        if os.fstat(file.fileno()).st_size != size:
            # Real zeros, not a hole: on a full disk, writing to a mapped hole is fatal.
            file.truncate(0)
            while missing := size - file.tell():
                file.write(bytes(min(missing, 2**16)))
        os.utime(path)
        return mmap.mmap(file.fileno(), size)


def shared_drift(state_dir: Path, model: Model, adaptation: Adaptation) -> Drift:
    prefix = f"drift-v{FORMAT_VERSION}-{model.manifest.auction}-"
    path = state_dir / f"{prefix}{model.fingerprint}"
    try:
        memory = np.frombuffer(_mapped(path, 8 * STATE_DOUBLES))
    except OSError as error:  # A full disk must not keep a model from serving.
        log("drift_not_shared", "error", cause=f"{path}: {error.strerror}")
        memory = np.zeros(STATE_DOUBLES)
    if not np.isfinite(memory).all():
        memory[:] = 0
    with suppress(OSError):  # Another worker may be pruning too.
        files = sorted(state_dir.glob(f"{prefix}*"), key=lambda path: path.stat().st_mtime_ns)
        for old in files[:-DRIFT_FILES_KEPT]:
            old.unlink()
    return Drift(memory, adaptation.max_factor, 60 * adaptation.half_life_minutes)


def outcome_key(auction: str, request_id: str, impression_id: str) -> bytes | None:
    """What a retry has in common with the first report. None if the ids are not both given."""
    if not (request_id and impression_id):
        return None
    text = f"{auction} {len(request_id)} {request_id}{impression_id}"
    return hashlib.blake2b(text.encode(), digest_size=KEY_BYTES + 4).digest()


class Heard:
    """The keys of the latest outcomes, in buckets that each forget their oldest.

    Callers must take turns.
    """

    def __init__(self, state_dir: Path) -> None:
        size = BUCKETS * KEYS_IN_A_BUCKET * KEY_BYTES
        self._memory = _mapped(state_dir / f"heard-v{FORMAT_VERSION}", size)

    def __contains__(self, key: bytes) -> bool:
        return key[:KEY_BYTES] in self._memory[_bucket(key)]

    def add(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            bucket = _bucket(key)
            self._memory[bucket] = key[:KEY_BYTES] + self._memory[bucket][:-KEY_BYTES]


def _bucket(key: bytes) -> slice:
    size = KEYS_IN_A_BUCKET * KEY_BYTES
    start = int.from_bytes(key[KEY_BYTES:]) % BUCKETS * size
    return slice(start, start + size)
