"""Takes logs, bid tables and Ad Manager reports alike, by importing the last two on the way."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Literal

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.bids.table import import_bids
from floorcast.ingest.formats.columns import WantedColumns
from floorcast.ingest.formats.tables import read_table
from floorcast.ingest.gam.report import import_gam_report
from floorcast.ingest.gam.report_columns import ReportColumns
from floorcast.ingest.reader import wanted_columns
from floorcast.logs.gateway_files import day_written
from floorcast.logs.schema import BID_TABLE_COLUMNS, SCHEMA
from floorcast.progress import Progress
from floorcast.settings import Settings


def as_logs(
    files: list[Path], settings: Settings, floor: float | None, scratch: Path, progress: Progress
) -> tuple[list[Path], list[str]]:
    """The logs, and what the imports have to say. `floor` is for reports that give none."""
    kinds = defaultdict(list)
    for path in files:
        kinds[_kind_of(path, settings)].append(path)
    if floor is not None and not kinds["report"]:
        raise FloorcastError("--floor is for Ad Manager reports; these files give their own floors")
    logs, imports = kinds["log"], []
    if kinds["bids"]:
        logs.append(scratch / "bids.parquet")
        imports.append(import_bids(kinds["bids"], settings, logs[-1], progress))
    if kinds["report"]:
        logs.append(scratch / "report.parquet")
        imports.append(import_gam_report(kinds["report"], settings, logs[-1], progress, floor))
    return logs, [line for each in imports for line in (*each.skipped.lines(), *each.notes)]


def _kind_of(path: Path, settings: Settings) -> Literal["log", "bids", "report"]:
    """A file of no kind is taken for the nearest, whose reader then says what it lacks."""
    if day_written(path):
        return "log"
    found = _columns(path, wanted_columns(settings, [*SCHEMA, *BID_TABLE_COLUMNS]))
    if found >= set(BID_TABLE_COLUMNS) or ("bidder" in found and "sold" not in found):
        return "bids"
    if "sold" not in found and _columns(path, ReportColumns(settings.gam)):
        return "report"
    return "log"


def _columns(path: Path, wanted: WantedColumns) -> set[str]:
    with suppress(FloorcastError):
        return set(next(read_table(path, wanted), pl.DataFrame()).columns)
    return set()
