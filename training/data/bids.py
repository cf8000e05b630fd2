"""What training keeps of a log's `bids`."""

import polars as pl

from floorcast.logs.schema import BID, with_absent
from floorcast.measurement.bidder_response import complete_entries


def with_bids(rows: pl.DataFrame, chunk: pl.DataFrame) -> pl.DataFrame:
    """Add complete `bids`, whether any was `drawn`, and whether their floors were `mixed`.

    The model of a single floor must not take a mixed row for a trial of its lowest floor.
    """
    if "bids" not in chunk:
        return with_absent(rows, "bids").with_columns(drawn=False, mixed=False)
    by_row = (
        complete_entries(chunk)
        .group_by("row")
        .agg(
            bids=pl.struct(*BID),
            drawn=pl.col("centre").is_not_null().any(),
            mixed=pl.col("floor").max() > pl.col("floor").min(),
            middle=pl.col("floor").median(),
        )
    )
    rows = rows.with_row_index("row").join(by_row, "row", "left", maintain_order="left")
    rows = rows.with_columns(pl.col("drawn", "mixed").fill_null(False))
    return rows.with_columns(
        floor=pl.when(pl.col("mixed") & ~pl.col("sold")).then("middle").otherwise("floor"),
        explored=pl.col("explored") & ~pl.col("mixed"),
        centre=pl.when(~pl.col("mixed")).then("centre"),
    ).drop("row", "middle")
