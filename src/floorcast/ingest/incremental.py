"""Keeps a store in step with a folder of logs, so that a scheduled job reads only what is new.

The store mirrors the files. One that has grown is read on, one that was rewritten is read again,
and the rows of one that is gone go too. So whatever removes old logs also removes their copies.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.findings import with_findings
from floorcast.ingest.reader import NetPrices, sound_rows
from floorcast.ingest.skipped import Skipped
from floorcast.ingest.sources import has_only_grown, is_unchanged, unread_part
from floorcast.locks import file_lock
from floorcast.logs.files import outcome_files
from floorcast.logs.gateway_files import day_written, older_than, priced_files
from floorcast.progress import Progress, counted, no_progress
from floorcast.settings import Settings
from floorcast.store import repeats
from floorcast.store.columns import FILE, LINE
from floorcast.store.database import Database
from floorcast.store.folder import StoreFolder
from floorcast.store.kept import KeptStore
from floorcast.store.priced import read_priced
from floorcast.store.sql import parquet
from floorcast.store.staging import StagedRows

STORE_FOLDER, LOCK = ".store", "lock"
# Version 0.2 kept rows here, out of reach of the store's retention.
OLD_SAMPLE_FOLDER = ".retrain-sample"
# An outcome with no time of its own gets that of its report, so a retry can land in a later hour.
REPEAT_HOURS = 3


@contextmanager
def kept_store(
    database: Database,
    paths: Sequence[Path],
    settings: Settings,
    skipped: Skipped,
    days: float,
    progress: Progress = no_progress,
) -> Iterator[KeptStore]:
    """The last `days` of these logs. Other jobs on the same logs wait until it is closed.

    The store lies in the logs' own folder. With none that can be written, it is temporary.
    """
    with ExitStack() as stack:
        path = _locked_folder(paths, stack) or database.scratch / STORE_FOLDER
        path.mkdir(exist_ok=True)
        files = outcome_files(paths)
        recent = set(files).difference(older_than(days, files))
        # Before the rows, so that what is priced while they are read does not seem to be missing.
        priced = read_priced(_counts_beside(sorted(recent), paths), skipped.notes)
        terms = settings.currency, sorted(settings.rates), settings.logs.model_dump_json()
        folder = StoreFolder(path, repr(terms))
        _Update(folder, database, settings, skipped).run(files, recent, progress)
        store = KeptStore(database, folder, priced, days)
        store.note_completeness()
        yield store


def _locked_folder(paths: Sequence[Path], stack: ExitStack) -> Path | None:
    of_gateways = (path.absolute().parents[1] for path in outcome_files(paths) if day_written(path))
    if home := next(of_gateways, None) or next(filter(Path.is_dir, paths), None):
        try:
            (home / STORE_FOLDER).mkdir(0o700, exist_ok=True)
            stack.enter_context(file_lock(home / STORE_FOLDER / LOCK))
        except OSError:
            return None
        shutil.rmtree(home / OLD_SAMPLE_FOLDER, ignore_errors=True)
    return home and home / STORE_FOLDER


def _counts_beside(files: list[Path], paths: Sequence[Path]) -> list[Path]:
    """Also those of later days, on which a gateway priced and nothing was reported."""
    beside = priced_files(files)
    first_day = min((path.parent.name for path in beside), default="")
    folders = {path.parents[1] for path in beside} | {path for path in paths if path.is_dir()}
    counts = {path.resolve() for folder in folders for path in folder.glob("[!.]*/[!.]*.priced")}
    return sorted({*beside, *(path for path in counts if path.parent.name >= first_day)})


def _around(hours: set[int]) -> set[int]:
    """The hours in which repeats of these hours' rows are looked for."""
    return {hour + step for hour in hours for step in range(-REPEAT_HOURS, REPEAT_HOURS + 1)}


class _Update:
    def __init__(
        self, folder: StoreFolder, database: Database, settings: Settings, skipped: Skipped
    ) -> None:
        self._folder, self._database = folder, database
        self._settings, self._skipped = settings, skipped
        self._sources = folder.manifest.sources

    def run(self, files: list[Path], recent: set[Path], progress: Progress) -> None:
        """Files that are not `recent` keep the rows that they have, and are not read for more."""
        manifest, database = self._folder.manifest, self._database
        withdrawn = self._withdrawn({self._name(path): path for path in files})
        changed = {hour for name in withdrawn for hour in self._sources.pop(name).hours}
        wanted = [path for path in files if path in recent or self._name(path) in withdrawn]
        new_rows = counted(self._new_rows(wanted), progress, "Reading")
        staged = StagedRows(database, new_rows, with_findings, manifest.next_row)
        arrived = set()
        for name, hour in database.table(
            t"SELECT DISTINCT _file, _hour FROM {parquet(staged.files)}"
        ).iter_rows():
            self._sources[name].hours.add(hour)
            arrived.add(hour)

        progress("Storing", 0, None)
        gone = pl.DataFrame({FILE: withdrawn}, {FILE: pl.String})
        stands = t"(_row >= {manifest.next_row} OR _file NOT IN (FROM {gone}))"
        rivals = parquet([*staged.files, *self._folder.files_of(_around(arrived))])
        repeated = repeats.repeats_among(database, t"(FROM {rivals} WHERE {stands})")
        for name, hour, count in database.table(
            t"SELECT _file, _hour, count(*) FROM {repeated} GROUP BY ALL"
        ).iter_rows():
            self._sources[name].repeated = True
            self._skipped.left_out[repeats.REASON] += count
            changed.add(hour)

        changed |= arrived
        rows = parquet([*staged.files, *self._folder.files_of(changed)])
        manifest.next_row = staged.next_row
        manifest.columns = list(dict.fromkeys([*manifest.columns, *staged.columns]))
        self._folder.replace_hours(
            database, changed, t"FROM {rows} ANTI JOIN {repeated} USING (_row) WHERE {stands}"
        )

    def _name(self, path: Path) -> str:
        """It stays the same if the logs and their store move together."""
        return os.path.relpath(path, self._folder.path.parent)

    def _withdrawn(self, present: dict[str, Path]) -> list[str]:
        """The files whose rows must leave the store. Those that are present are then read anew."""
        withdrawn = {
            name
            for name, known in self._sources.items()
            if not (path := present.get(name))
            or not (is_unchanged(path, known) or has_only_grown(path, known))
        }
        # A row that was left out as a repeat of one of theirs may now be the only one.
        near = _around({hour for name in withdrawn for hour in self._sources[name].hours})
        others = (
            name for name, each in self._sources.items() if each.repeated and each.hours & near
        )
        return sorted(withdrawn.union(others))

    def _new_rows(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        skipped, net_prices = self._skipped, NetPrices()
        for path in files:
            known = self._sources.get(name := self._name(path))
            if known and is_unchanged(path, known):
                continue
            try:
                source, extent = unread_part(path, known)
                self._sources[name] = source
                for log in sound_rows(path, self._settings, skipped, extent=extent):
                    net_prices.add(path, log)
                    source.lines = log[LINE][-1] if log.height else source.lines
                    yield log.with_columns(pl.lit(name).alias(FILE))
            except (FloorcastError, OSError) as error:
                if not skipped.tolerant:
                    raise
                skipped.notes.append(f"Went on past {error}")
                if isinstance(error, OSError) and name in self._sources:
                    # The fault may pass. A size that no file has makes the next run start afresh.
                    self._sources[name].size = self._sources[name].checksum = -1
        skipped.check()
        if not skipped.tolerant:
            net_prices.check(files, skipped)
