"""Leaves out the rows that repeat another's ids, in memory that does not grow with the log.

A sale may follow a report of no sale by any distance, and must replace it. So the rows wait on disk
until all have been read, and their keys are compared there, a range of hashes at a time.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.ingest.formats.columns import REPLACES, ROW_KEY
from floorcast.ingest.skipped import Skipped
from floorcast.ingest.spellings.cells import NOTHING
from floorcast.logs.schema import with_absent
from floorcast.logs.spool import Spool, scratch_folder

IDS = ("request_id", "impression_id")
NO_ID = [spell(word) for word in NOTHING for spell in (str.lower, str.upper, str.title)]
ROWS_IN_MEMORY, KEYS_IN_MEMORY, RANGE_BITS = 100_000, 500_000, 8
# The lowest bit of a key is 1 for no sale, so a sale sorts first. An earlier reading's row is -1.
RECORD = np.dtype([("key", np.uint64), ("row", np.int64), ("hour", np.int32)])
UNSOLD = np.uint64(1)
# The next reading is checked against the keys of this many hours.
HOURS_REMEMBERED = 3

Records = NDArray[np.void]


class KeyFiles(NamedTuple):
    """For a log that is read bit by bit: the keys of the last reading, and where these go."""

    earlier: Path | None
    latest: Path


def without_repeats(
    chunks: Iterable[pl.DataFrame],
    skipped: Skipped,
    scratch_dir: Path | None = None,
    key_files: KeyFiles | None = None,
) -> Iterator[pl.DataFrame]:
    """Of the rows with one key, the first sale, or else the first row. Keeps their order."""
    with ExitStack() as stack:
        waiting = None
        for chunk in chunks:
            if not waiting and not all(name in chunk for name in IDS):
                yield chunk
                continue
            waiting = waiting or _Waiting(stack.enter_context(scratch_folder(scratch_dir)))
            waiting.add(chunk)
        for chunk, repeats in waiting.settled(key_files) if waiting else ():
            skipped.left_out["repeats of a request_id and impression_id"] += repeats
            yield chunk


def _with_keys(chunk: pl.DataFrame) -> pl.DataFrame:
    """Ids need only be unique within one kind of auction, and one publisher or else one domain."""
    parts = pl.col("auction"), pl.coalesce("publisher_id", "domain"), *map(pl.col, IDS)
    text = pl.concat_str((part.fill_null("") for part in parts), separator="\x1f")
    has_ids = pl.all_horizontal(~pl.col(IDS).is_in(NO_ID).fill_null(True))
    full = with_absent(chunk, "auction", "publisher_id", "domain", *IDS)
    return chunk.hstack(full.select(pl.when(has_ids).then(text.hash()).alias(ROW_KEY)))


class _Waiting:
    def __init__(self, folder: Path) -> None:
        self._folder, self._spool = folder, Spool(folder)
        self._chunks: list[pl.DataFrame | int] = []
        self._records: list[Records] = []
        self._rows = self._newest_hour = 0
        self._spilled = False

    def add(self, chunk: pl.DataFrame) -> None:
        chunk = _with_keys(chunk)
        keyed = with_absent(chunk, "timestamp", "sold").select(
            key=pl.col(ROW_KEY) // 2 * 2 + (~pl.col("sold")).fill_null(True).cast(pl.UInt64),
            row=pl.int_range(pl.len(), dtype=pl.Int64) + self._rows,
            hour=(pl.col("timestamp").dt.epoch("s") // 3600).fill_null(0).cast(pl.Int32),
        )
        records = keyed.drop_nulls("key").to_numpy(structured=True).astype(RECORD)
        self._records.append(records)
        hours, this_hour = records["hour"], np.datetime64("now", "h").astype(int)
        self._newest_hour = int(hours[hours <= this_hour].max(initial=self._newest_hour))
        self._rows += chunk.height
        self._chunks.append(chunk if self._rows <= ROWS_IN_MEMORY else self._spool.add(chunk))
        if sum(map(len, self._records)) > KEYS_IN_MEMORY:
            self._spill()

    def settled(self, key_files: KeyFiles | None) -> Iterator[tuple[pl.DataFrame, int]]:
        """Each chunk without its repeats, and their count."""
        if key_files and key_files.earlier:
            for records in _blocks(key_files.earlier):
                self._records.append(records)
                if sum(map(len, self._records)) > KEYS_IN_MEMORY:
                    self._spill()
        # A bit for each row.
        repeats, replacing = self._folder / "repeats", self._folder / "replacing"
        for marks in (repeats, replacing):
            with marks.open("wb") as file:
                file.truncate(self._rows // 8 + 1)
        for records in self._ranges():
            repeat_rows, replacing_rows, kept = _compare(records)
            _mark(repeats, repeat_rows)
            _mark(replacing, replacing_rows)
            if key_files:
                kept = kept[kept["hour"] >= self._newest_hour - HOURS_REMEMBERED]
                kept["row"] = -1
                with key_files.latest.open("ab") as file:
                    file.write(kept.data)
        start = 0
        for part in self._chunks:
            chunk = self._spool.take(part) if isinstance(part, int) else part
            repeated, replaces = (
                _marks(each, start, chunk.height) for each in (repeats, replacing)
            )
            start += chunk.height
            chunk = chunk.with_columns(replaces.alias(REPLACES))
            yield chunk.filter(~repeated) if repeated.any() else chunk, int(repeated.sum())

    def _spill(self) -> None:
        records = np.concatenate([np.empty(0, RECORD), *self._records])
        self._records, self._spilled = [], True
        ranges = (records["key"] >> np.uint64(64 - RANGE_BITS)).astype(np.uint8)
        ends = np.bincount(ranges, minlength=2**RANGE_BITS).cumsum()
        for number, part in enumerate(np.split(records[ranges.argsort(kind="stable")], ends[:-1])):
            with (self._folder / f"keys-{number}").open("ab") as file:
                file.write(part.data)

    def _ranges(self) -> Iterator[Records]:
        """All of the records, with those of one key together."""
        if not self._spilled:
            yield np.concatenate(self._records)
            return
        self._spill()
        for path in self._folder.glob("keys-*"):
            passes = -(-path.stat().st_size // (8 * KEYS_IN_MEMORY * RECORD.itemsize))
            for turn in range(passes):
                yield np.concatenate([b[(b["key"] >> 1) % passes == turn] for b in _blocks(path)])


def _compare(records: Records) -> tuple[NDArray[np.int64], NDArray[np.int64], Records]:
    """The rows that repeat, those that replace an earlier reading's, and the records that stay."""
    order = pl.DataFrame(records).select(pl.arg_sort_by("key", "row")).to_series()
    records = records[order.to_numpy()]
    ids, rows = records["key"] >> UNSOLD, records["row"]
    first = np.ones(len(records), bool)
    first[1:] = ids[1:] != ids[:-1]
    displaced = rows[first][(np.cumsum(first) - 1)[~first & (rows < 0)]]
    return rows[~first & (rows >= 0)], displaced[displaced >= 0], records[first]


def _blocks(path: Path) -> Iterator[Records]:
    with path.open("rb") as file:
        while block := file.read(KEYS_IN_MEMORY * RECORD.itemsize):
            yield np.frombuffer(block, RECORD)


def _mark(path: Path, rows: NDArray[np.int64]) -> None:
    if len(rows):
        np.bitwise_or.at(np.memmap(path, np.uint8), rows // 8, (1 << rows % 8).astype(np.uint8))


def _marks(path: Path, start: int, count: int) -> pl.Series:
    packed = np.fromfile(path, np.uint8, count // 8 + 2, offset=start // 8)
    return pl.Series(np.unpackbits(packed, bitorder="little")[start % 8 :][:count].astype(bool))
