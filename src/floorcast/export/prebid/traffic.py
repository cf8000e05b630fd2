"""A sample of recent traffic."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.export.inputs import Traffic, sample_of
from floorcast.ingest.logs import read_log
from floorcast.ingest.prebid.ad_unit_column import COLUMN
from floorcast.ingest.reader import Needs
from floorcast.ingest.skipped import Skipped
from floorcast.logs.schema import FEATURE_COLUMNS, counts_in
from floorcast.progress import Progress
from floorcast.settings import Settings

# A floor is set before the header bids come, so they are no part of any row.
KEPT = (
    "timestamp", *FEATURE_COLUMNS, "floor", "current_floor", "arm", "demand",
    "price", "top_bid", "true_top_bid", "count", "bids",
)  # fmt: skip
# A row's place in the log, which orders those of one time.
PLACE = "place"


def sample_traffic(
    files: list[Path], settings: Settings, auction: Auction, skipped: Skipped, progress: Progress
) -> Traffic:
    """In time order. `row` numbers the rows, and their `weight` is 1 on average."""
    log = read_log(
        files, settings, auction=auction, needs=Needs.OUTCOMES_OR_TRUE_BIDS, skipped=skipped,
        progress=progress, extra={COLUMN: COLUMN},
    )  # fmt: skip
    rows, impressions = sample_of("header", _numbered(log), (*KEPT, COLUMN, PLACE))
    rows = rows.sort("timestamp", PLACE).drop(PLACE)
    counts = counts_in(rows)
    return Traffic(
        rows.with_columns(weight=counts / counts.mean()).with_row_index("row"), impressions
    )


def _numbered(log: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    start = 0
    for chunk in log:
        ad_units = pl.col(COLUMN) if COLUMN in chunk else pl.lit(None, pl.String)
        yield chunk.with_columns(ad_units.alias(COLUMN)).with_row_index(PLACE, start)
        start += chunk.height
