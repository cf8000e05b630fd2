"""Turns decoded events into the two tables that are settled like any table of bids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from floorcast.ingest.bids.settling import KEY
from floorcast.ingest.prebid.decoding import Decoded
from floorcast.ingest.prebid.visit import VISIT_COLUMNS
from floorcast.logs.schema import SCHEMA

AUCTIONS = {"rows": pl.Int64, "timestamp": pl.Int64} | dict.fromkeys(
    ("request_id", *VISIT_COLUMNS), pl.String
)
# `missed` is the floor that rejected the bid, if one did.
BIDS = {KEY: pl.UInt32, "bidder": pl.String, "bid": pl.Float64, "missed": pl.Float64}
# A page converts floors at the day's exchange rate, which may be this far from the configured one.
RATE_SLACK = 1.05


def rows_of(block: Decoded, cases: list[int]) -> pl.DataFrame:
    """A row for each ad unit of each auction, with its `case` and a list of the bids `made`."""
    auctions = _table(block.auctions, AUCTIONS).with_columns(
        pl.col(pl.String).replace("", None), (pl.col("timestamp") * 1000).cast(SCHEMA["timestamp"])
    )
    rows = auctions.drop("rows")[np.arange(auctions.height).repeat(auctions["rows"].to_numpy())]
    rows = rows.with_columns(case=pl.Series(cases, dtype=pl.Int64)).with_row_index(KEY)
    bids = _table(block.bids, BIDS).with_columns(pl.col("bid").round(6)).filter(pl.col("bid") > 0)
    made = bids.select(KEY, made=pl.struct(pl.exclude(KEY))).group_by(KEY).agg("made")
    return rows.join(made, KEY, "left", maintain_order="left").drop(KEY)


def bids_of(rows: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """The `bids` that `settled` takes, of rows that have a KEY and their case's columns."""
    asked = _flat(cases.select("case", "asked"), "asked")
    silent = rows.select(KEY, "case").join(asked, "case", maintain_order="left_right")
    made = _flat(rows.select(KEY, "case", "set_floor", "made", rows_floor="floor"), "made")
    # A bid from somebody who was not asked is listed too, or a price might be nobody's bid.
    made = made.join(asked, ["case", "bidder"], "left").with_columns(
        pl.col("floor").fill_null(pl.col("set_floor")), accepted=pl.col("missed").is_null()
    )
    # A bid that missed a dearer format's floor says nothing of the bidder's lowest, or the row's.
    made = made.filter(_competed_at(pl.max_horizontal("floor", "set_floor")))
    made = made.with_columns(ranked=_competed_at(pl.col("rows_floor")))
    silent = silent.with_columns(bid=pl.lit(None, pl.Float64), accepted=False, ranked=False)
    return pl.concat([silent, made.select(silent.columns)]).drop("case")


def _competed_at(floor: pl.Expr) -> pl.Expr:
    """Whether a bid was accepted, or else was rejected by this floor."""
    return pl.col("accepted") | ((pl.col("missed") <= RATE_SLACK * floor) & (pl.col("bid") < floor))


def _table(cells: list[Any], schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    """From the cells of one row after another, which is the cheapest form to build and pickle."""
    columns = enumerate(schema.items())
    return pl.DataFrame([pl.Series(name, cells[n :: len(schema)], t) for n, (name, t) in columns])


def _flat(table: pl.DataFrame, lists: str) -> pl.DataFrame:
    return table.explode(lists, empty_as_null=False, keep_nulls=False).unnest(lists)
