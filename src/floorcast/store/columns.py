"""The columns of a stored row: those of a log, and what ingesting found out about it."""

from datetime import UTC, datetime

import polars as pl

from floorcast.logs.schema import SCHEMA

# The file that the row came from, and its line there.
FILE, LINE = "_file", "_line"
# Its place among all the rows that the store has taken in.
ROW = "_row"
# Its time in whole hours since 1970, or UNDATED.
HOUR, UNDATED = "_hour", -1
# The highest of its price and its bids.
HIGHEST = "_highest"
# Whether its `bids` contradict its outcome.
CONTRADICTED = "_contradicted"

OWN: dict[str, pl.DataType] = {
    FILE: pl.String(),
    **dict.fromkeys((LINE, ROW, HOUR), pl.Int64()),
    HIGHEST: pl.Float64(),
    CONTRADICTED: pl.Boolean(),
}
STORED = pl.Schema(SCHEMA | OWN)
HOUR_SECONDS = 3600
# In SQL, the time at which a row's hour starts, or null.
HOUR_START = t"make_timestamptz(nullif(_hour, {UNDATED}) * {HOUR_SECONDS} * 1_000_000)"


def hour_of(time: datetime) -> int:
    return int(time.timestamp() // HOUR_SECONDS)


def start_of(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * HOUR_SECONDS, UTC)
