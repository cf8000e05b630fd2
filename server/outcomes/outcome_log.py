"""Outcomes on disk, as JSON Lines that `floorcast train` reads: `<date>/<hour>-<writer>.jsonl`."""

import os
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import orjson

from floorcast.atomic import flush_to_disk
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features.fields import TEXT_FIELDS, Spelling
from floorcast.logs.version import FORMAT_VERSION

LARGEST_FILE_BYTES = 256 * 2**20
URL_COLUMNS = tuple(field.column for field in TEXT_FIELDS if field.spelling is Spelling.URL)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class StorageError(FloorcastError):
    """Nothing of the batch was kept. The reporter should send it again."""


def log_line(columns: dict[str, Any], auction: Auction, currency: str, now: datetime) -> bytes:
    """One outcome of a `OutcomeBatch`, without what is private."""
    row = {
        "format_version": FORMAT_VERSION,
        "timestamp": now,
        "auction": auction,
        "currency": currency,
        **columns,
    }
    if row.pop("limit_tracking", False):
        row.pop("user_id", None)
    for name in URL_COLUMNS:
        if name in row:
            row[name] = row[name].partition("?")[0].partition("#")[0]
    if moment := columns.get("timestamp"):
        row["timestamp"] = EPOCH + timedelta(0, moment[0], moment[1] // 1000)
    if bids := columns.get("header_bids"):
        row["header_bids"] = orjson.dumps(bids)[1:-1].replace(b",", b"|").decode()
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


class OutcomeLog:
    """Writes files that no other worker or replica does. Callers must take turns."""

    def __init__(self) -> None:
        self._writer = uuid.uuid4().hex

    def append(self, folder: Path, lines: bytes, now: datetime) -> None:
        """Return once `lines` are on disk. Raises OSError, and then leaves none of them."""
        path = folder / f"{now:%Y-%m-%d}" / f"{now:%H}-{self._writer}.jsonl"
        for each in (folder, path.parent):
            each.mkdir(0o700, parents=True, exist_ok=True)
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
