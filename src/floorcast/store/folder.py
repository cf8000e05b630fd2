"""A store that is kept: a folder of Parquet files for each hour, and a list of their sources.

    store.json                       the `Manifest`
    hours.parquet                    how complete each recent hour is
    rows/hour=2026-01-05T14/         that hour's rows, and hidden folders with results of `by_hour`

A change is written whole under `.change`, which then gets its manifest. Only after that do its
hours replace the old ones. So a run that is killed leaves a change that the next run either drops
or completes.
"""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from floorcast.atomic import flush_to_disk, replacing
from floorcast.errors import FloorcastError
from floorcast.store.columns import UNDATED, start_of
from floorcast.store.database import Database
from floorcast.store.sql import Sql

FORMAT_VERSION = 1
MANIFEST, ROWS, CHANGE = "store.json", "rows", ".change"
HOUR_NAME, UNDATED_NAME = "hour=%Y-%m-%dT%H", "hour=none"
# DuckDB holds rows back for each file that it is writing. These bound that.
ROWS_IN_A_GROUP, MOST_OPEN_FILES = 61_440, 8


class Source(msgspec.Struct):
    """A file that has been ingested, and what it looked like then."""

    size: int
    modified: int
    # Only plain JSON Lines can be read on from the middle. For other files these are 0.
    end: int
    lines: int
    checksum: int
    hours: set[int] = set()
    # Whether some of its rows were left out as repeats.
    repeated: bool = False


class Manifest(msgspec.Struct):
    # The settings that decide how a file is read. Under others, every file is read again.
    terms: str
    format_version: int = FORMAT_VERSION
    next_row: int = 0
    columns: list[str] = []
    # By their path from the folder that holds the store.
    sources: dict[str, Source] = {}
    # The size of each hour's files together, by which damage shows.
    sizes: dict[int, int] = {}


class StoreFolder:
    """Its owner must hold the folder's lock. A store that is damaged opens empty."""

    def __init__(self, path: Path, terms: str) -> None:
        self.path = path
        self._finish_change()
        self.manifest = self._stored_manifest() or Manifest("")
        sizes = {hour: _size(self.files_of([hour])) for hour in self.manifest.sizes}
        if self.manifest.terms != terms or sizes != self.manifest.sizes:
            self.manifest = Manifest(terms)
            (path / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(path / ROWS, ignore_errors=True)

    def folder_of(self, hour: int) -> Path:
        return self.path / ROWS / _name_of(hour)

    def files_of(self, hours: Iterable[int]) -> list[Path]:
        stored = sorted(self.manifest.sizes.keys() & hours)
        return [file for hour in stored for file in parquet_files(self.folder_of(hour))]

    def replace_hours(self, database: Database, hours: Collection[int], rows: Sql) -> None:
        """Make `rows` all that these hours hold, and save the manifest, both or neither."""
        change = self.path / CHANGE
        (change / ROWS).mkdir(parents=True)
        written = write_by_hour(database, rows, change / "written") if hours else {}
        for hour in hours:
            folder = change / ROWS / _name_of(hour)
            written[hour].rename(folder) if hour in written else folder.mkdir()
            self.manifest.sizes[hour] = _size(files := parquet_files(folder))
            for path in (*files, folder):
                flush_to_disk(path)
            if not files:
                del self.manifest.sizes[hour]
        with replacing(change / MANIFEST) as draft:
            draft.write_bytes(msgspec.json.encode(self.manifest))
        self._finish_change()

    def _finish_change(self) -> None:
        change = self.path / CHANGE
        if (change / MANIFEST).exists():
            (self.path / ROWS).mkdir(exist_ok=True)
            for new in (change / ROWS).iterdir():
                shutil.rmtree(old := self.path / ROWS / new.name, ignore_errors=True)
                new.rename(old) if parquet_files(new) else new.rmdir()
            (change / MANIFEST).replace(self.path / MANIFEST)
        for unfinished in (change, *self.path.glob(".draft-*")):
            shutil.rmtree(unfinished) if unfinished.is_dir() else unfinished.unlink(True)

    def _stored_manifest(self) -> Manifest | None:
        try:
            stored = msgspec.json.decode((self.path / MANIFEST).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise FloorcastError(
                    f"{self.path}: written by a newer floorcast; upgrade to use it"
                )
            return msgspec.convert(stored, Manifest, str_keys=True)
        except FileNotFoundError, ValueError, LookupError, TypeError:
            return None


def write_by_hour(database: Database, query: Sql, folder: Path) -> dict[int, Path]:
    """Write the result of a query under a new `folder`, and return the folder of each `_hour`."""
    database.run(t"""
        SET partitioned_write_flush_threshold = {ROWS_IN_A_GROUP};
        SET partitioned_write_max_open_files = {MOST_OPEN_FILES};
        COPY ({query}) TO {folder.absolute()} (
            FORMAT parquet, PARTITION_BY _hour, WRITE_PARTITION_COLUMNS,
            ROW_GROUP_SIZE {ROWS_IN_A_GROUP}
        )
    """)
    return {int(each.name.removeprefix("_hour=")): each for each in folder.glob("_hour=*")}


def parquet_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def _name_of(hour: int) -> str:
    return UNDATED_NAME if hour == UNDATED else start_of(hour).strftime(HOUR_NAME)


def _size(files: list[Path]) -> int:
    return sum(path.stat().st_size for path in files)
