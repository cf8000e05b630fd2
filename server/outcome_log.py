"""Outcomes on disk, as JSON Lines that `floorcast train` reads: `<date>/<hour>-<writer>.jsonl`."""

import os
import re
import uuid
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path

import orjson

from floorcast.auctions.kind import Auction
from floorcast.errors import FloorcastError
from floorcast.features.fields import TEXT_FIELDS, Spelling
from floorcast.protos.floors_pb2 import Outcome
from floorcast.storage.atomic import flush_to_disk

# That of auctions/schema.py, which cannot be imported without polars.
FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 256 * 2**20

COLUMNS = (*(field.column for field in TEXT_FIELDS), "impression_id")
TEXTS = attrgetter(*(field.proto_path for field in TEXT_FIELDS), "id")
URL_COLUMNS = tuple(field.column for field in TEXT_FIELDS if field.spelling is Spelling.URL)
QUERY_AND_FRAGMENT = re.compile(r"[?#].*", re.DOTALL)
OUTCOME_TEXTS = ("request_id", "arm", "model_version")
OUTCOME_NUMBERS = ("floor", "price", "soft_floor", "top_bid", "second_bid", "floor_probability")


class StorageError(FloorcastError):
    """Nothing of the batch was kept. The reporter should send it again."""


def log_line(outcome: Outcome, auction: Auction, currency: str, now: datetime) -> bytes:
    impression, context = outcome.impression, outcome.impression.context
    row: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "timestamp": context.timestamp.ToDatetime(UTC) if context.HasField("timestamp") else now,
        "auction": auction.value,
        "currency": currency,
        "sold": outcome.sold,
    }
    texts = {name: text for name, text in zip(COLUMNS, TEXTS(impression), strict=True) if text}
    if impression.user.limit_tracking:
        texts.pop("user_id", None)
    for name in texts.keys() & URL_COLUMNS:
        texts[name] = QUERY_AND_FRAGMENT.sub("", texts[name])
    row |= texts
    if impression.header_bids:
        row["header_bids"] = "|".join(repr(bid.price) for bid in impression.header_bids)
    for name in ("current_floor", "min_floor"):
        if impression.HasField(name):
            row[name] = getattr(impression, name)
    for field, value in outcome.ListFields():
        if field.name in OUTCOME_TEXTS or field.name in OUTCOME_NUMBERS:
            row[field.name] = value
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
