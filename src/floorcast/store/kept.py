"""Queries the recent hours of a kept store, and remembers each hour's results."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from floorcast.atomic import draft_in, flush_to_disk, replacing
from floorcast.store.columns import HOUR_SECONDS, STORED, UNDATED, hour_of
from floorcast.store.completeness import DAY_HOURS
from floorcast.store.database import Database
from floorcast.store.folder import StoreFolder, parquet_files, write_by_hour
from floorcast.store.sql import Sql, parquet, shape
from floorcast.store.store import Query, Store


class KeptStore(Store):
    """The hours of the `days` up to the newest row. One from the future has a wrong clock."""

    def __init__(
        self, database: Database, folder: StoreFolder, priced: pl.DataFrame, days: float
    ) -> None:
        now, stored = hour_of(datetime.now(UTC)), folder.manifest.sizes
        first = max((hour for hour in stored if hour <= now), default=now) - days * DAY_HOURS
        self._folder = folder
        self._hours = [hour for hour in stored if hour >= first or hour == UNDATED]
        priced = priced.filter(pl.col("_hour") >= first) if self._hours else priced
        super().__init__(database, folder.files_of(self._hours), folder.manifest.columns, priced)

    def by_hour(
        self, name: str, query: Query, terms: Callable[[int], object] = lambda hour: None
    ) -> Sql:
        """Results lie in their hour's folder, so they go whenever its rows change or go."""
        nothing = query(self._rows_of([]))
        form = _digest(shape(nothing), STORED.names())
        results = {
            hour: self._folder.folder_of(hour) / f".{name}-{_digest(form, terms(hour))}"
            for hour in self._hours
        }
        if missing := [hour for hour, folder in results.items() if not folder.exists()]:
            with draft_in(self._folder.path) as draft:
                rows = self._rows_of(self._folder.files_of(missing))
                written = write_by_hour(self.database, query(rows), draft)
                for hour in missing:
                    _keep(written.get(hour), results[hour], name)
        files = [path for folder in results.values() for path in parquet_files(folder)]
        return parquet(files, alike=True) if files else t"({nothing})"

    def path_of(self, file: str) -> Path:
        return self._folder.path.parent / file

    def note_completeness(self) -> None:
        """For other tools that read the rows."""
        start = pl.from_epoch(pl.col("_hour") * HOUR_SECONDS).dt.replace_time_zone("UTC")
        hours = self.hours.with_columns(
            hour=pl.when(pl.col("_hour") != UNDATED).then(start),
            highest_plausible=self.prices.highest_plausible(),
        )
        with replacing(self._folder.path / "hours.parquet") as draft:
            hours.write_parquet(draft)


def _keep(written: Path | None, folder: Path, name: str) -> None:
    for outdated in list(folder.parent.glob(f".{name}-*")):
        with draft_in(folder.parents[2]) as hidden:  # Half a result must never pass for one.
            outdated.rename(hidden)
    for path in parquet_files(written) if written else ():
        flush_to_disk(path)
    written.rename(folder) if written else folder.mkdir()


def _digest(*terms: object) -> str:
    return hashlib.sha256(repr(terms).encode()).hexdigest()[:16]
