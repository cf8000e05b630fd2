"""Turns a table with a row for each bidder asked into a log with a row for each auction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.bids.auctions import COLUMNS, LOWEST, auctions_of, with_top_bid
from floorcast.ingest.bids.gaps import Gaps
from floorcast.ingest.bids.outcome_fields import OutcomeFields
from floorcast.ingest.bids.settling import KEY
from floorcast.ingest.bids.table_groups import FILLED_IN, TableGroups
from floorcast.ingest.currency import converted
from floorcast.ingest.formats.columns import FAULT
from floorcast.ingest.formats.tables import drop_broken, read_table
from floorcast.ingest.imported import ORDER, Imported, time_or_position
from floorcast.ingest.reader import typed_tables, wanted_columns
from floorcast.ingest.spellings.cells import NO_ID, CellReader, blame
from floorcast.logs.files import find_inputs
from floorcast.logs.schema import with_absent
from floorcast.progress import Progress
from floorcast.settings import Settings
from floorcast.store.parts import in_whole_groups

NEEDED = ("request_id", "bidder", "floor", "bid")


def import_bids(paths: Sequence[Path], settings: Settings, out: Path, show: Progress) -> Imported:
    """Write the log, in time order, and say what the table lacks."""
    job = _BidsImport(settings, show)
    job.imported.write(job.auctions(find_inputs(paths, out)), job.finish, out, show, ORDER)
    return job.imported


class _BidsImport:
    def __init__(self, settings: Settings, show: Progress) -> None:
        self._settings, self._show = settings, show
        self.imported = Imported(settings)
        self._gaps, self._fields, self._groups = Gaps(), OutcomeFields(), TableGroups(settings)
        self._present: set[str] = set()

    def auctions(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        left_out = self.imported.skipped.left_out
        for rows in in_whole_groups(self._bids(files), KEY, self._settings.train.scratch_dir):
            elsewhere = (name for name in COLUMNS if name in self._present)
            group = with_absent(rows, *dict.fromkeys([*elsewhere, *LOWEST, "floor_probability"]))
            # Without the broken row, the auction might seem to have had another result.
            spoiled = pl.col("broken").any().over(KEY)
            bids = self.imported.leave_out(
                group, spoiled & ~pl.col("broken"), "in the same auction as a broken row"
            ).filter(~spoiled)
            # Where rows disagree, the first one counts, and that must not be the winner's.
            bids = bids.sort(KEY, "bidder")
            auctions = auctions_of(bids, self._present)
            merged = bids["bidder"].count() - int(auctions["bids"].list.len().sum())
            left_out["a bidder's lesser or repeated bids in one auction"] += merged
            self._gaps.add(bids, auctions)
            self._fields.add(bids, auctions, self._present)
            self._groups.add(auctions)
            yield auctions
        self._gaps.check()
        self.imported.notes += self._fields.notes() + self._gaps.notes()
        self.imported.notes += self._groups.close(self._fields.unusable())

    def finish(self, log: pl.DataFrame) -> pl.DataFrame:
        absent = [name for name in COLUMNS if name not in self._present]
        if "auction" in absent:
            absent.append("second_bid")
        if self._groups.found:
            log, absent = self._groups.filled_in(log), [n for n in absent if n not in FILLED_IN]
        log = with_top_bid(self._gaps.with_independent_floors(log))
        outcome = pl.when("sold").then(pl.lit("sold")).otherwise(pl.lit("unsold"))
        return log.drop(KEY, *absent, *self._fields.unusable()).with_columns(
            currency=pl.lit(self._settings.currency), outcome=outcome
        )

    def _bids(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        """Every row, broken or not."""
        settings, skipped = self._settings, self.imported.skipped
        names = [*NEEDED, *COLUMNS, "currency"]
        wanted = wanted_columns(settings, list(dict.fromkeys(names)))
        for path in files:
            tables = read_table(path, wanted, skipped=skipped)
            cells = CellReader(path, settings, skipped)
            for typed in typed_tables(path, tables, settings, skipped, cells=cells):
                table = _checked(path, typed, cells)
                self._present.update(table.columns)
                table = table.with_columns(
                    time_or_position(table, skipped.rows_read), broken=pl.col(FAULT).is_not_null()
                )
                drop_broken(path, table, skipped)
                yield _keyed(converted(table, settings))
                self._show("Reading", skipped.rows_read, None)
        skipped.check()


def _checked(path: Path, table: pl.DataFrame, cells: CellReader) -> pl.DataFrame:
    if missing := [name for name in NEEDED if name not in table]:
        raise FloorcastError(
            f"{path}: no column is named {' or '.join(missing)}. A bid table needs request_id, "
            "bidder, floor and bid. If yours have other names, give them under [logs.columns]"
        )
    table = cells.read_column(table, "bid", like="price")
    table = cells.read_column(table, "bidder", like="arm")  # Trimmed, and in lower case.
    table = table.with_columns(bid=pl.when(pl.col("bid") > 0).then("bid"))
    no_id = table["request_id"].is_in(NO_ID).fill_null(True)
    table = blame(table, "request_id", no_id, "is not an id, so the row's auction is unknown")
    table = blame(table, "floor", table["floor"].is_null(), "is not a floor; 0 means none")
    # A row with neither stands for an auction that had no bid, as a left join leaves it.
    nameless = table["bidder"].is_null() & table["bid"].is_not_null()
    return blame(table, "bidder", nameless, "is not a name, and the row has a bid")


def _keyed(table: pl.DataFrame) -> pl.DataFrame:
    slot = pl.coalesce("impression_id", "placement_id")
    # A row with no id is broken, and they must not all gather in one place.
    request = pl.coalesce("request_id", pl.col(ORDER).cast(pl.String))
    key = pl.struct(request, slot, "publisher_id", "auction").hash()
    keys = with_absent(table, *COLUMNS).select(key.alias(KEY))
    return table.select(
        n for n in table.columns if n in (*NEEDED, *COLUMNS, ORDER, "broken")
    ).hstack(keys)
