"""Files of OpenRTB bid requests: one JSON request, a JSON list of them, or JSON Lines."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.json_lines import parse_object
from floorcast.logs.files import format_of, read_blocks
from floorcast.openrtb.prebid_floors import raise_format_floors
from floorcast.settings import Settings

NO_RATE = "no_rate"


class StoredRequest(NamedTuple):
    source: bytes
    path: Path
    # Its line, or its number in a JSON list. A file that is one request has neither.
    line: int = 0
    listed: int = 0

    @property
    def place(self) -> str:
        within = f", line {self.line}" if self.line else f", request {self.listed}"
        return f"{self.path}{within if self.line or self.listed else ''}"


def holds_bid_requests(path: Path) -> bool:
    if format_of(path) != "jsonl":
        return False
    _, _, block = next(read_blocks(path), (0, 0, b""))
    first = parse_object(_first_line(block))
    return "imp" in first if first is not None else bool(re.search(rb'"imp"\s*:\s*\[', block))


def _first_line(block: bytes) -> bytes:
    return next(filter(bytes.strip, io.BytesIO(block)), b"")


def read_requests(path: Path) -> Iterator[StoredRequest]:
    blocks = read_blocks(path)
    first = next(blocks, (1, 0, b""))
    try:
        if parse_object(_first_line(first[2])) is not None:
            for start, _, block in itertools.chain([first], blocks):
                for number, line in enumerate(io.BytesIO(block), start):
                    if not line.isspace():
                        yield StoredRequest(line, path, number)
        elif next(blocks, None):
            raise FloorcastError(f"{path}: a file over 16 MB must hold one bid request a line")
        elif first[2].lstrip().startswith(b"["):
            for number, request in enumerate(_parse_exactly(first[2].decode()), start=1):
                yield StoredRequest(msgspec.json.encode(request), path, listed=number)
        elif first[2].strip():
            yield StoredRequest(first[2], path)
    except (ValueError, RecursionError) as error:
        raise FloorcastError(f"{path}: not valid JSON in UTF-8: {error}") from None


def _parse_exactly(source: str) -> Any:
    """Numbers keep their own digits, so that a long id or `1.50` is written back as it came."""
    return json.loads(source, parse_int=msgspec.Raw, parse_float=msgspec.Raw)


def with_floors(
    request: StoredRequest,
    floors: Iterator[tuple[float, str, str]],
    indent: bool,
    settings: Settings,
) -> bytes:
    """The request with each `imp`'s floors set, and all else unchanged.

    Each `imp` takes the next of `floors`: a floor, its currency and its reason.
    """
    try:
        document = _parse_exactly(request.source.decode())
        for imp, (floor, currency, reason) in zip(document["imp"], floors, strict=False):
            if reason != NO_RATE:
                imp |= {"bidfloor": floor, "bidfloorcur": currency}
                raise_format_floors(imp, floor, currency, settings)
        written = msgspec.json.encode(document)
        return msgspec.json.format(written) if indent else written
    except (ValueError, RecursionError) as error:
        raise FloorcastError(f"{request.place}: cannot be written back: {error}") from None
