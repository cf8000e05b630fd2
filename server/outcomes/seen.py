"""Tells a retry from a new outcome, across the workers of a gateway."""

import hashlib
import mmap
import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from floorcast.arrays import Indices
from floorcast.auction import Auction
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.server.log import log
from floorcast.server.outcomes._seen import new_rows, remember
from floorcast.server.shared_state import FORMAT_VERSION

# Two million keys. One is all but sure to be remembered for the next 300,000.
BUCKETS, KEYS_IN_A_BUCKET, KEY_BYTES = 2**18, 8, 8
SURELY_REMEMBERED = 300_000
RETRY_SECONDS = 60


class SeenOutcomes:
    """The keys of the latest outcomes. Callers must take turns.

    While the file cannot be used, a worker knows only the outcomes that it has taken itself.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path, self._v1_path = state_dir / f"seen-v{FORMAT_VERSION}", state_dir / "heard-v1"
        # A count of outcomes, and then the buckets.
        self._memory = np.zeros(1 + BUCKETS * KEYS_IN_A_BUCKET, np.uint64)
        self._inode: int | None = None
        self._retry_at = 0.0

    def new_rows(self, batch: OutcomeBatch, auction: Auction) -> Indices:
        self._map()
        rows = new_rows(self._memory[1:].reshape(BUCKETS, -1), batch.keys, batch.sold)
        with suppress(OSError):
            if self._memory[0] < SURELY_REMEMBERED and self._v1_path.is_file():
                with self._v1_path.open("rb", buffering=0) as file:
                    return rows[[not _in_v1(file.fileno(), auction, *batch.ids(n)) for n in rows]]
        return rows

    def replaced(self, batch: OutcomeBatch, rows: Indices) -> int:
        """How many of the `new_rows` are sales that were first reported as unsold."""
        keys = batch.keys[rows[batch.sold[rows]]]
        unheard = new_rows(self._memory[1:].reshape(BUCKETS, -1), keys, np.zeros(len(keys), bool))
        return len(keys) - len(unheard)

    def add(self, batch: OutcomeBatch, rows: Indices) -> None:
        self._map()
        remember(self._memory[1:].reshape(BUCKETS, -1), batch.keys[rows], batch.sold[rows])
        self._memory[0] += len(rows)

    def _map(self) -> None:
        """Done before each use: to touch the mapping of a file that was cut short is fatal."""
        size = self._memory.nbytes
        with suppress(OSError):
            if ((found := self._path.stat()).st_ino, found.st_size) == (self._inode, size):
                return
        if self._inode is not None:
            self._memory, self._inode = np.zeros_like(self._memory), None
        if time.monotonic() < self._retry_at:
            return
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            with os.fdopen(descriptor, "r+b", buffering=0) as file:
                if os.fstat(descriptor).st_size != size:
                    # Real zeros, not a hole: on a full disk, writing to a mapped hole is fatal.
                    file.truncate(0)
                    while missing := size - file.tell():
                        file.write(bytes(min(missing, 2**16)))
                self._memory = np.frombuffer(mmap.mmap(descriptor, size), np.uint64)
                self._inode = os.fstat(descriptor).st_ino
        except OSError as error:
            with suppress(OSError):
                self._path.unlink()
            self._retry_at = time.monotonic() + RETRY_SECONDS
            log("retries_not_shared", "error", cause=f"{self._path}: {error.strerror}")


def _in_v1(descriptor: int, auction: Auction, request_id: str, impression_id: str) -> bool:
    text = f"{auction} {len(request_id)} {request_id}{impression_id}"
    key = hashlib.blake2b(text.encode(), digest_size=KEY_BYTES + 4).digest()
    size = KEYS_IN_A_BUCKET * KEY_BYTES
    bucket = int.from_bytes(key[KEY_BYTES:]) % BUCKETS
    return key[:KEY_BYTES] in os.pread(descriptor, size, bucket * size)
