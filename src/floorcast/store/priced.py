"""Reads the counts that gateways keep of what they priced."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import polars as pl

from floorcast.store.columns import HOUR_SECONDS

# A dry run has no arm. `forecast` counts those with a failure rate, and the last sums those rates.
PRICED = pl.Schema(
    {"_hour": pl.Int64(), "auction": pl.String(), "arm": pl.String()}
    | dict.fromkeys(("priced", "forecast", "expected_unsold"), pl.Float64())
)


class PricedFile(msgspec.Struct):
    priced: list[tuple[int, str, str | None, float, float, float]]


def read_priced(files: Iterable[Path], notes: list[str]) -> pl.DataFrame:
    """The counts of all the files, added up for each hour, auction and arm."""
    rows = []
    for path in files:
        try:
            rows += msgspec.json.decode(path.read_bytes(), type=PricedFile).priced
        except OSError, ValueError:
            notes.append(f"Went on past {path}: its counts cannot be read")
    counts = pl.DataFrame(rows, PRICED, orient="row")
    keys = pl.col("_hour") // HOUR_SECONDS, pl.col("auction"), pl.col("arm").str.to_lowercase()
    return counts.with_columns(keys).group_by("_hour", "auction", "arm").sum()
