"""A test of header floors, beside an ad server whose exchange takes some of the requests."""

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate


def header_test(
    seed: int, rows: int, control: float = 0.2
) -> tuple[pl.DataFrame, pl.DataFrame, float]:
    """A header log whose model arm has higher floors, the ad server's log, and the true uplift.

    The exchange bids on most requests. It needs twice the header's price to take one from it.
    """
    rng = np.random.default_rng(seed)
    log = simulate(Market(seed), Auction.FIRST, rows, days=2)
    top = log["true_top_bid"].to_numpy()
    usual = np.median(top)
    exchange = usual * rng.lognormal(-0.5, 0.6, rows) * (rng.random(rows) < 0.8)

    def outcomes(floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        header = top * (top >= floor)
        return header, exchange * (exchange > 2 * header)

    low, high = np.full(rows, 0.2 * usual), np.full(rows, 0.7 * usual)
    before, after = (np.maximum(*outcomes(floor)).sum() for floor in (low, high))
    held_out = rng.random(rows) < control
    floor = np.where(held_out, low, high)
    header, filled = (pl.Series(each).replace(0, None) for each in outcomes(floor))
    log = log.select("timestamp", "placement_id", "country", "device").with_columns(
        arm=np.where(held_out, "control", "model"), floor=floor, current_floor=low
    )
    in_header = log.with_columns(sold=header.is_not_null(), price=header, demand=pl.lit("header"))
    in_server = log.with_columns(
        floor=0.0,
        sold=filled.is_not_null(),
        price=filled,
        header_bids=pl.concat_list(header).list.drop_nulls(),
        demand=pl.lit("exchange"),
    )
    return in_header, in_server, after / before - 1


def report_by_arm(server: pl.DataFrame) -> pl.DataFrame:
    extra = pl.col("price") - pl.col("header_bids").list.max().fill_null(0)
    return server.group_by("arm", date=pl.col("timestamp").dt.date()).agg(
        revenue=extra.sum() / 1000
    )
