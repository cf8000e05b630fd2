"""What an uplift is measured against, and whose revenue it counts."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from floorcast.analysis.impressions import CONTROL
from floorcast.analysis.span import MINUTE
from floorcast.auction import PRICE_TOLERANCE
from floorcast.store.sql import Sql

# Any log has a few odd rows.
NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Basis:
    # "other" where the log does not show that control's floors were the current ones.
    control_floors: Literal["none", "current", "other"]
    mean_control_floor: float
    # "log" where the log does not say whose bids it holds.
    demand: Literal["header", "exchange", "both", "log"]
    has_header_bids: bool


def basis_sums(rows: Sql) -> Sql:
    """For each `minute`, so that they also show how long the experiment ran."""
    in_control, count = t"arm = {CONTROL}", t"requests::DOUBLE"
    # A caller may lift the current floor to its minimum, or to the header bid.
    highest = t"greatest(current_floor, min_floor, best_header_bid) + {PRICE_TOLERANCE}"
    is_current = t"floor BETWEEN current_floor - {PRICE_TOLERANCE} AND {highest}"
    return t"""
        SELECT _hour, {MINUTE} AS minute,
            sum({count}) FILTER ({in_control}) AS control,
            sum({count} * floor) FILTER ({in_control}) AS floors,
            sum({count}) FILTER ({in_control} AND floor = 0) AS no_floor,
            sum({count}) FILTER ({in_control} AND {is_current}) AS current,
            count(*) FILTER (demand = 'header') AS header,
            count(*) FILTER (demand = 'exchange') AS exchange,
            count(*) FILTER (best_header_bid > 0) AS header_bids
        FROM {rows} GROUP BY ALL
    """


def basis_of(sums: pl.DataFrame) -> Basis | None:
    """None until there has been a row of control."""
    total = sums.drop("_hour", "minute").sum().row(0)
    control, floors, no_floor, current, header, exchange, header_bids = total
    if not control:
        return None
    most = NEARLY_ALL * control
    return Basis(
        "none" if no_floor >= most else "current" if current >= most else "other",
        floors / control,
        ("both" if exchange else "header") if header else "exchange" if exchange else "log",
        header_bids > 0,
    )
