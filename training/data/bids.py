"""What training keeps of a log's `bids`."""

import polars as pl

from floorcast.logs.schema import with_absent
from floorcast.measurement.bidder_response import complete_bids


def with_bids(rows: pl.DataFrame, chunk: pl.DataFrame) -> pl.DataFrame:
    """Add complete `bids`, whether any was `drawn`, and whether their floors were `mixed`.

    The model of a single floor must not take a mixed row for a trial of its lowest floor.
    """
    if "bids" not in chunk:
        return with_absent(rows, "bids").with_columns(drawn=False, mixed=False)
    rows = rows.hstack(complete_bids(chunk))
    return rows.with_columns(
        floor=pl.when(pl.col("mixed") & ~pl.col("sold")).then("middle").otherwise("floor"),
        explored=pl.col("explored") & ~pl.col("mixed"),
        centre=pl.when(~pl.col("mixed")).then("centre"),
    ).drop("middle", "highest")
