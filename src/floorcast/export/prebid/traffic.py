"""A sample of recent traffic."""

from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.export.inputs import Traffic, sample_of
from floorcast.ingest.formats.columns import FILE, LINE, WantedColumns
from floorcast.ingest.formats.tables import read_table
from floorcast.ingest.prebid.ad_unit_column import COLUMN
from floorcast.ingest.reader import Needs, Skipped, read_outcomes
from floorcast.logs.chunks import one_ahead
from floorcast.logs.schema import FEATURE_COLUMNS, counts_in
from floorcast.progress import Progress, counted
from floorcast.settings import Settings

# A floor is set before the header bids come, so they are no part of any row.
KEPT = (
    "timestamp", *FEATURE_COLUMNS, "floor", "current_floor", "arm", "demand",
    "price", "top_bid", "true_top_bid", "count", "bids",
)  # fmt: skip


def sample_traffic(
    files: list[Path], settings: Settings, auction: Auction, skipped: Skipped, progress: Progress
) -> Traffic:
    """In time order. `row` numbers the rows, and their `weight` is 1 on average."""
    log = read_outcomes(files, settings, skipped, auction, Needs.OUTCOMES_OR_TRUE_BIDS)
    log = (each.cast({LINE: pl.Int64}) for each in counted(one_ahead(log), progress, "Reading"))
    rows, impressions = sample_of("header", log, (*KEPT, FILE, LINE))
    rows = _with_ad_units(rows, settings).sort("timestamp", FILE, LINE).drop(FILE, LINE)
    counts = counts_in(rows)
    return Traffic(
        rows.with_columns(weight=counts / counts.mean()).with_row_index("row"), impressions
    )


def _with_ad_units(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add the import's own column, which the log's reader passes over."""
    found = [pl.DataFrame(schema={LINE: pl.Int64, COLUMN: pl.String, FILE: pl.String})]
    wanted = WantedColumns([COLUMN, "demand"], settings.logs.columns)
    for (name,), own in rows.filter(demand="header").group_by(FILE):
        for table in read_table(Path(name), wanted):
            if COLUMN not in table:
                break
            table = table.select(pl.col(LINE).cast(pl.Int64), pl.col(COLUMN).cast(pl.String))
            found.append(table.join(own.select(LINE, FILE), LINE))
    return rows.join(pl.concat(found), [FILE, LINE], how="left")
