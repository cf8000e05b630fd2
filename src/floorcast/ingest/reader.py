"""Reads a log's files in chunks of bounded size, checked and typed as the schema says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

import polars as pl

from floorcast.auction import WELL_BELOW, look_net, sale_faults
from floorcast.errors import FloorcastError
from floorcast.ingest.currency import LOGGED_RATE, LOGGED_RATE_IN, converted, rates_of
from floorcast.ingest.formats.columns import FAULT, LINE, WantedColumns
from floorcast.ingest.formats.json_lines import UNFINISHED
from floorcast.ingest.formats.tables import drop_broken, frame_of, read_frame, read_table
from floorcast.ingest.row_meaning import LIKE_BIDDERS, LIKE_BUYERS, TELLTALES, check_row_meaning
from floorcast.ingest.skipped import IN_MEMORY, Skipped, place
from floorcast.ingest.spellings.cells import CellReader, blame, read_texts
from floorcast.logs.files import Extent, format_of
from floorcast.logs.gateway_files import FORMAT_VERSION, day_written
from floorcast.logs.schema import BID_TABLE_COLUMNS, SCHEMA, counts_in, prices_in
from floorcast.settings import Settings
from floorcast.store.columns import FILE

Rows = pl.DataFrame | Sequence[Mapping[str, object]]

# What a gateway writes beside the log's columns.
OWN_KEYS = ("format_version", LOGGED_RATE, LOGGED_RATE_IN)
BOOKKEEPING = (LINE, FAULT, *OWN_KEYS)
OUTCOME = ("floor", "sold", "price")
TRUE_BIDS = ("true_top_bid", "true_second_bid")
# A bad cell in one of these changes no floor, so it does not stop a file from being scored.
UNUSED_IN_SCORING = (
    "sold", "price", "top_bid", "second_bid", "soft_floor", *TRUE_BIDS,
    "auction", "demand", "floor_probability", "explore_centre", "request_id", "impression_id",
    "bids", "count", "averaged",
)  # fmt: skip


class Needs(Enum):
    """What the caller needs of each row."""

    OUTCOMES = auto()
    OUTCOMES_OR_TRUE_BIDS = auto()


def read_rows(rows: Rows, settings: Settings) -> pl.DataFrame:
    """Impressions that a caller holds in memory, checked and typed as a file's would be."""
    wanted = wanted_columns(settings)
    table = read_frame(rows if isinstance(rows, pl.DataFrame) else frame_of(rows, wanted), wanted)
    table = table.drop(UNUSED_IN_SCORING, strict=False)
    (typed,) = typed_tables(IN_MEMORY, [table], settings, Skipped())
    return _unbroken(IN_MEMORY, typed).drop(BOOKKEEPING, strict=False)


def wanted_columns(
    settings: Settings,
    names: Sequence[str] = (*SCHEMA, *OWN_KEYS),
    extra: Mapping[str, str] | None = None,
) -> WantedColumns:
    """`names`, as `[logs.columns]` spells them, and the keys of `extra`, as it does."""
    if unknown := sorted(settings.logs.columns.keys() - {*SCHEMA, *BID_TABLE_COLUMNS}):
        raise FloorcastError(
            f"logs.columns.{unknown[0]}: not a column of the log. Put the log's name on the left "
            'and yours on the right, as in floor = "reserve_price"'
        )
    return WantedColumns([*names, *(extra or {})], {**settings.logs.columns, **(extra or {})})


def typed_tables(
    path: Path,
    tables: Iterable[pl.DataFrame],
    settings: Settings,
    skipped: Skipped,
    lenient: tuple[str, ...] = (),
    cells: CellReader | None = None,
) -> Iterator[pl.DataFrame]:
    """One file's tables, with the schema's types. A bad cell gives its row a FAULT."""
    cells = cells or CellReader(path, settings, skipped)
    for table in tables:
        if "format_version" in table:
            newer = pl.col("format_version").cast(pl.Float64, strict=False) > FORMAT_VERSION
            cause = f"is newer than version {FORMAT_VERSION}; upgrade floorcast"
            _refuse(path, table, "format_version", newer, cause)
        table = cells.read(table, lenient)
        if "currency" in table:
            no_rate = rates_of(table, settings, logged=not lenient).is_null()
            cause = f"has no rate; give its worth in {settings.currency} under [rates]"
            if skipped.excuses(path) and not lenient:
                table = blame(table, "currency", no_rate, cause)
            _refuse(path, table, "currency", pl.col(FAULT).is_null() & no_rate, cause)
        yield table


def _unbroken(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    if table[FAULT].count():
        line, fault = table.select(LINE, FAULT).drop_nulls().row(0)
        raise FloorcastError(f"{place(path, line)}{fault}")
    return table


def _refuse(path: Path, table: pl.DataFrame, name: str, wrong: pl.Expr, cause: str) -> None:
    for line, value in table.select(LINE, name, FAULT).filter(wrong).drop(FAULT).iter_rows():
        raise FloorcastError(f"{place(path, line)}, column {name}: {value!r} {cause}")


def read_impressions(
    files: list[Path], settings: Settings, skipped: Skipped
) -> Iterator[pl.DataFrame]:
    """Every row as it is, to be priced. A broken one is an error. A header alone gives no rows."""
    empty = True
    for path in files:
        tables = read_table(path, wanted_columns(settings), skipped=skipped)
        for table in typed_tables(path, tables, settings, skipped, UNUSED_IN_SCORING):
            empty = False
            yield _unbroken(path, table).drop(BOOKKEEPING, strict=False)
    if empty:
        raise FloorcastError(f"{name_of(files)}: there are no rows")


def sound_rows(
    path: Path,
    settings: Settings,
    skipped: Skipped,
    needs: Needs = Needs.OUTCOMES,
    extent: Extent | None = None,
    extra: Mapping[str, str] | None = None,
) -> Iterator[pl.DataFrame]:
    """One file's valid outcomes, in the settings' currency, with their FILE and LINE.

    `extra` has further columns to read as text: the name to give each, and its name in the file.
    """
    renamed = settings.logs.columns
    unwanted = (*LIKE_BIDDERS, *LIKE_BUYERS) if renamed.get("bidder") == "" else ()
    telltales = [] if day_written(path) else [name for name in TELLTALES if name not in unwanted]
    wanted = wanted_columns(settings, [*SCHEMA, *OWN_KEYS, *telltales], extra)
    for typed in typed_tables(path, read_table(path, wanted, extent, skipped), settings, skipped):
        table = check_row_meaning(path, typed, renamed)
        if texts := [name for name in extra or () if name in table]:
            table = table.with_columns(read_texts(table[texts]))
        if table.height and table[FAULT][-1] == UNFINISHED:
            table = table.head(-1)
            skipped.left_out["an unfinished last line"] += 1
        log = converted(drop_broken(path, _check_outcomes(path, table, needs), skipped), settings)
        if "count" in log and (nothing := log["count"].eq_missing(0)).any():
            skipped.left_out["a count of 0"] += int(nothing.sum())
            log = log.filter(~nothing)
        yield log.drop(FAULT, *OWN_KEYS, strict=False).with_columns(pl.lit(str(path)).alias(FILE))


class NetPrices:
    """Counts the sales that are well below their floor: in a gateway's files, and in others."""

    def __init__(self) -> None:
        self._counts = {True: [0, 0], False: [0, 0]}

    def add(self, path: Path, log: pl.DataFrame) -> None:
        if all(name in log for name in OUTCOME):
            # A mean may take in house ads, and sales under other rules.
            log = log.filter(pl.col("averaged").ne_missing(True)) if "averaged" in log else log
            counts = self._counts[day_written(path) is not None]
            counts[0] += int(counts_in(log).filter(log["price"] < WELL_BELOW * log["floor"]).sum())
            counts[1] += int(counts_in(log).filter(log["price"].is_not_null()).sum())

    def check(self, files: list[Path], skipped: Skipped) -> None:
        for accepted, (well_below, sales) in self._counts.items():
            if look_net(well_below, sales):
                cause = (
                    f"{name_of(files)}: {well_below:,} of {sales:,} sales are well below their "
                    "floor. The price and the floor must both be CPM, in one currency, and both "
                    "gross or both net"
                )
                if not accepted:
                    raise FloorcastError(cause)
                skipped.notes.append(cause)


def name_of(files: list[Path]) -> str:
    return f"{files[0]} and {len(files) - 1} more" if files[1:] else "".join(map(str, files))


def _check_outcomes(path: Path, table: pl.DataFrame, needs: Needs) -> pl.DataFrame:
    table = table.with_columns(pl.col(name).fill_null(0.0) for name in TRUE_BIDS if name in table)
    if format_of(path) == "jsonl" and "sold" in table and "price" not in table:
        # Lines that are all unsold never mention a price.
        table = table.with_columns(price=pl.lit(None, pl.Float64))
    if missing := [name for name in OUTCOME if name not in table]:
        if needs is Needs.OUTCOMES_OR_TRUE_BIDS and "true_top_bid" in table:
            return table
        other = ", or else true_top_bid" if needs is Needs.OUTCOMES_OR_TRUE_BIDS else ""
        raise FloorcastError(
            f"{path}: no column is named {' or '.join(missing)}. A log needs floor, sold and "
            f"price{other}. If yours have other names, give them under [logs.columns]"
        )
    floor, sold = prices_in(table, "floor"), table["sold"].fill_null(False).to_numpy()
    table = blame(table, "sold", table["sold"].is_null(), "is not true or false")
    for name, rows, cause in sale_faults(floor, sold, prices_in(table, "price")):
        table = blame(table, name, pl.Series(rows), cause)
    return table.with_columns(price=pl.when("sold").then("price"))
