"""Reads only what has been added to a log since a job last ran."""

import zlib
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import LINE
from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.reader import NetPrices, sound_rows
from floorcast.ingest.skipped import Skipped
from floorcast.logs.cache import Cache
from floorcast.logs.chunks import one_ahead
from floorcast.logs.files import GZIP_MAGIC, LONGEST_LINE, Extent, format_of, is_json_array
from floorcast.logs.gateway_files import day_written
from floorcast.logs.repeats import KeyFiles, without_repeats
from floorcast.settings import Settings

CHECKED_BYTES = 4096


class Position(NamedTuple):
    """How far a file has been read, and what it looked like then."""

    path: str
    day: date
    size: int
    modified: int
    # Only plain JSON Lines can be read on from the middle. For other files these are 0.
    end: int
    lines: int
    checksum: int


class NewRows:
    """Empties the cache unless the log is the one that it was made from, grown or pruned."""

    def __init__(self, files: list[Path], cache: Cache, settings: Settings) -> None:
        self._files = {str(path.absolute()): path for path in files}
        self._cache, self._settings = cache, settings
        stored = cache.table("positions", pl.DataFrame()).iter_rows()
        self._known = {row[0]: Position(*row) for row in stored}
        if not self._is_the_same_log():
            cache.clear()
            self._known = {}

    def read(self, skipped: Skipped) -> Iterator[pl.DataFrame]:
        """As `read_outcomes`. Commit the cache once all of the rows have been dealt with."""
        keys = KeyFiles(self._cache.path("keys"), self._cache.new_path())
        chunks = self._sound_rows(skipped)
        yield from one_ahead(
            without_repeats(chunks, skipped, self._settings.train.scratch_dir, keys)
        )
        if keys.latest.exists():
            self._cache.keep("keys", keys.latest)
        positions = [each for name, each in self._known.items() if name in self._files]
        self._cache.put("positions", pl.DataFrame(positions))

    def _is_the_same_log(self) -> bool:
        present = [each for name, each in self._known.items() if name in self._files]
        days = sorted(each.day for each in present)
        for gone in (each for name, each in self._known.items() if name not in self._files):
            pruned = days and gone.day <= days[0] and gone.day < days[-1]
            if not pruned or f"{gone.path}.gz" in self._files:
                return False
        return all(_is_unchanged(each) or _has_only_grown(each) for each in present)

    def _sound_rows(self, skipped: Skipped) -> Iterator[pl.DataFrame]:
        net_prices = NetPrices()
        for name, path in self._files.items():
            known = self._known.get(name)
            if known and _is_unchanged(known):
                continue
            start, lines, position = *((known.end, known.lines) if known else (0, 0)), None
            try:
                position, extent = _position_of(path, start, lines)
                for log in sound_rows(path, self._settings, skipped, extent=extent):
                    net_prices.add(path, log)
                    lines = log[LINE][-1] if log.height else lines
                    yield log
            except (FloorcastError, OSError) as error:
                if not skipped.tolerant:
                    raise
                skipped.notes.append(f"Went on past {error}")
                if isinstance(error, OSError):
                    continue  # It may pass, so the file is tried again next time.
            if position:
                self._known[name] = position._replace(lines=lines)
        skipped.check()
        if not skipped.tolerant:
            net_prices.check(list(self._files.values()), skipped)


def _position_of(path: Path, start: int, lines: int) -> tuple[Position, Extent | None]:
    """The file's present end, and the whole lines from `start` to there."""
    found, end, extent = path.stat(), 0, None
    with path.open("rb") as file:
        if format_of(path) == "jsonl" and file.read(2) != GZIP_MAGIC and not is_json_array(path):
            end = found.st_size
            file.seek(max(end - 1, 0))
            if file.read(1) != b"\n":
                file.seek(near := max(start, end - LONGEST_LINE))
                last_line = file.read(end - near).rpartition(b"\n")[2]
                end -= len(last_line) if parse_object(last_line) is None else 0
            extent = Extent(start, end, lines + 1)
    day = day_written(path) or datetime.fromtimestamp(found.st_mtime, UTC).date()
    stamp = found.st_size, found.st_mtime_ns
    return Position(str(path.absolute()), day, *stamp, end, lines, _checksum(path, end)), extent


def _is_unchanged(known: Position) -> bool:
    found = Path(known.path).stat()
    return (found.st_size, found.st_mtime_ns) == (known.size, known.modified)


def _has_only_grown(known: Position) -> bool:
    path = Path(known.path)
    resumable = known.end > 0 or (format_of(path) == "jsonl" and known.lines == 0)
    grown = path.stat().st_size > known.size
    return resumable and grown and _checksum(path, known.end) == known.checksum


def _checksum(path: Path, end: int) -> int:
    """Of the bytes just before `end`."""
    with path.open("rb") as file:
        file.seek(start := max(end - CHECKED_BYTES, 0))
        return zlib.crc32(file.read(end - start))
