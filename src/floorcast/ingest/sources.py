"""Tells which part of a file is new since it was last ingested."""

import zlib
from pathlib import Path

from floorcast.ingest.formats.json_lines import parse_object
from floorcast.logs.blocks import LONGEST_LINE
from floorcast.logs.files import GZIP_MAGIC, Extent, format_of, is_json_array
from floorcast.store.folder import Source

# A file that has grown is taken for the same one if this much before its old end is unchanged.
CHECKED_BYTES = 4096


def is_unchanged(path: Path, known: Source) -> bool:
    found = path.stat()
    return (found.st_size, found.st_mtime_ns) == (known.size, known.modified)


def has_only_grown(path: Path, known: Source) -> bool:
    resumable = known.end > 0 or (format_of(path) == "jsonl" and known.lines == 0)
    grown = path.stat().st_size > known.size
    return resumable and grown and _checksum(path, known.end) == known.checksum


def unread_part(path: Path, known: Source | None) -> tuple[Source, Extent | None]:
    """The file as it is now, and its new whole lines. With no extent, it must be read whole."""
    known = known or Source(0, 0, 0, 0, 0)
    found, end, extent = path.stat(), 0, None
    with path.open("rb") as file:
        if format_of(path) == "jsonl" and file.read(2) != GZIP_MAGIC and not is_json_array(path):
            file.seek(near := max(known.end, found.st_size - LONGEST_LINE))
            last_line = file.read(found.st_size - near).rpartition(b"\n")[2]
            # A gateway may be in the middle of writing it.
            end = found.st_size - (len(last_line) if parse_object(last_line) is None else 0)
            extent = Extent(known.end, end, known.lines + 1)
    stamp = found.st_size, found.st_mtime_ns
    now = Source(*stamp, end, known.lines, _checksum(path, end), known.hours, known.repeated)
    return now, extent


def _checksum(path: Path, end: int) -> int:
    """Of the bytes just before `end`."""
    with path.open("rb") as file:
        file.seek(start := max(end - CHECKED_BYTES, 0))
        return zlib.crc32(file.read(end - start))
