"""Reads the wanted columns of a file in any format, in chunks, before their cells are checked."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Real
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, LINE, WantedColumns
from floorcast.ingest.formats.delimited import read_delimited
from floorcast.ingest.formats.json_lines import read_json_lines
from floorcast.ingest.skipped import EXAMPLES, IN_MEMORY, Skipped
from floorcast.logs.files import Extent, format_of

# Enough rows to outweigh the fixed cost of a chunk, in some tens of megabytes.
CHUNK_ROWS = 250_000
# Row groups are often this large, and part of one costs nearly as much to read as all of it.
PARQUET_ROWS = 1_000_000


def read_table(
    path: Path, wanted: WantedColumns, extent: Extent | None = None, skipped: Skipped | None = None
) -> Iterator[pl.DataFrame]:
    """Chunks with the LINE and FAULT columns. A file with only a header gives an empty one."""
    readers: dict[str, Callable[[Path, WantedColumns], Iterator[pl.DataFrame]]] = {
        "parquet": _read_parquet,
        "jsonl": partial(read_json_lines, extent=extent),
        "csv": partial(read_delimited, skipped=skipped or Skipped()),
    }
    kind = format_of(path) or "csv"
    try:
        for table in readers[kind](path, wanted):
            yield from table.iter_slices(CHUNK_ROWS) if table.height else [table]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FloorcastError(f"{path}: cannot be read as {kind}: {_cause(error)}") from None


def drop_broken(path: Path, table: pl.DataFrame, skipped: Skipped) -> pl.DataFrame:
    """The rows with no fault. The others are counted."""
    skipped.rows_read += table.height
    if table[FAULT].null_count() == table.height:
        return table
    broken = table.select(LINE, FAULT).drop_nulls()
    skipped.excused += broken.height if skipped.excuses(path) else 0
    skipped.count += max(0, broken.height - EXAMPLES)
    for line, fault in broken.head(EXAMPLES).iter_rows():
        skipped.add_broken(path, line, fault)
    return table.filter(pl.col(FAULT).is_null())


def read_frame(frame: pl.DataFrame, wanted: WantedColumns) -> pl.DataFrame:
    """As `read_table`, for rows that are in memory."""
    positions = wanted.locate(IN_MEMORY, frame.columns)
    return _numbered(pl.DataFrame({name: frame[:, at] for name, at in positions.items()}), 0)


def frame_of(rows: Iterable[Mapping[str, object]], wanted: WantedColumns) -> pl.DataFrame:
    """Dicts as a frame. Unlike a file, they may have none of the wanted columns."""

    def cell(value: object) -> object:
        # As in a CSV file, since polars would take a list's type from its first price.
        is_prices = isinstance(value, list | tuple) and all(isinstance(v, Real) for v in value)
        return "|".join(map(str, value)) or None if is_prices else value  # type: ignore[call-overload]

    try:
        cells = [{"": None} | {name: cell(value) for name, value in row.items()} for row in rows]
        frame = pl.DataFrame(cells, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, AttributeError, OverflowError) as error:
        raise FloorcastError(
            f"{IN_MEMORY}: expected a list of dicts with one type in each column: {_cause(error)}"
        ) from None
    if wanted.count_in(frame.columns):
        return frame
    return pl.Series(wanted.names[0]).clear(frame.height).to_frame()


def _cause(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]


def _read_parquet(path: Path, wanted: WantedColumns) -> Iterator[pl.DataFrame]:
    if not path.stat().st_size:
        return
    scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    positions = wanted.locate(path, scan.collect_schema().names())
    rows = scan.select(pl.len()).collect().item()
    scan = scan.select(pl.nth(at).alias(name) for name, at in positions.items())
    for start in range(0, max(rows, 1), PARQUET_ROWS):
        yield _numbered(scan.slice(start, PARQUET_ROWS).collect(), start)


def _numbered(table: pl.DataFrame, rows_before: int) -> pl.DataFrame:
    return table.with_columns(
        pl.lit(None, pl.String).alias(FAULT), (pl.int_range(pl.len()) + rows_before + 1).alias(LINE)
    )
