"""Log folders as gateways write them, made from simulated rows without running one."""

import uuid
from datetime import UTC, datetime

import msgspec
import polars as pl

from floorcast.logs.gateway_files import FORMAT_VERSION, OUTCOMES_SUFFIX, PRICED_SUFFIX, new_path

HOUR = pl.col("timestamp").dt.truncate("1h")


def with_ids(log, prefix="r"):
    ids = pl.lit(prefix) + pl.int_range(pl.len()).cast(pl.String)
    return log.with_columns(request_id=ids, impression_id=pl.lit("1"))


def write_outcomes(folder, log, writer="0" * 32, at=None):
    """Append each row to the file of its own hour, or of `at`."""
    log = log.with_columns(format_version=FORMAT_VERSION)
    for (hour,), rows in log.group_by(pl.lit(at) if at else HOUR, maintain_order=True):
        with new_path(folder, hour, writer, OUTCOMES_SUFFIX).open("ab") as file:
            rows.write_ndjson(file)


def write_priced(folder, log, forecast=True):
    """One worker's counts of having priced these rows, with a model that is right on average."""
    failure = 1 - pl.col("sold").mean().over("arm")
    counts = log.with_columns(failure=failure * forecast).group_by(
        HOUR.dt.epoch("s"), "auction", "arm"
    )
    counts = counts.agg(pl.len(), pl.len().alias("forecast") * forecast, pl.sum("failure"))
    for (hour,), rows in counts.group_by("timestamp"):
        path = new_path(folder, datetime.fromtimestamp(hour, UTC), uuid.uuid4().hex, PRICED_SUFFIX)
        path.write_bytes(
            msgspec.json.encode({"format_version": FORMAT_VERSION, "priced": rows.rows()})
        )
