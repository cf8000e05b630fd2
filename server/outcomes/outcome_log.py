"""Outcomes on disk, as JSON Lines that `floorcast train` reads: `<date>/<hour>-<writer>.jsonl`."""

import os
import uuid
from datetime import datetime
from pathlib import Path

import msgspec

from floorcast.atomic import flush_to_disk
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.gateway_files import FORMAT_VERSION, OUTCOMES_SUFFIX, new_path
from floorcast.settings import Settings

LARGEST_FILE_BYTES = 256 * 2**20


class StorageError(FloorcastError):
    """Nothing of the batch was kept. The reporter should send it again."""


def line_opening(auction: Auction, currency: str, settings: Settings) -> bytes:
    """What the lines of one batch have in common, as an unfinished JSON object."""
    shared: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "auction": auction,
        "currency": currency,
    }
    if currency != settings.currency:
        # So that the line can still be read once the settings no longer have this rate.
        shared |= {"logged_rate": settings.rates[currency], "logged_rate_in": settings.currency}
    return msgspec.json.encode(shared)[:-1]


class OutcomeLog:
    """Writes files that no other worker or replica does. Callers must take turns."""

    def __init__(self) -> None:
        self._writer = uuid.uuid4().hex

    def append(self, folder: Path, lines: bytes, now: datetime) -> None:
        """Return once `lines` are on disk. Raises OSError, and then leaves none of them."""
        path = new_path(folder, now, self._writer, OUTCOMES_SUFFIX)
        # Opened afresh, so that a file that has been moved or pruned never swallows outcomes.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "ab", buffering=0) as file:
            start = file.tell()
            try:
                rest = memoryview(lines)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file)
                if start == 0:
                    flush_to_disk(path.parent)
                    flush_to_disk(folder)
            except OSError:
                try:
                    file.truncate(start)
                except OSError:
                    self._writer = uuid.uuid4().hex  # Readers forgive only a torn last line.
                raise
        if start + len(lines) >= LARGEST_FILE_BYTES:
            self._writer = uuid.uuid4().hex
