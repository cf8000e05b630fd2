"""What each bidder did on each day, and what a change in that was worth."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from floorcast.store.database import Database
from floorcast.store.sql import Sql

CELL = ["arm", "placement"]
# `won` is the revenue of a bidder's wins, and `margin` what would have been lost without its bids.
SUMS = ("bids", "prices", "won", "margin")
# A large bidder wins this share of revenue. It has stopped below this share of its usual bids.
LARGE, STOPPED = 0.05, 0.25
# A change is named from this size, and this many standard errors, up.
NOTABLE, ERRORS = 0.15, 4
# A bidder with fewer bids on a day varies too much by chance to be judged.
FEWEST_BIDS = 30


@dataclass(frozen=True)
class BidderChange:
    bidder: str
    # How often it bid and how high, as multiples of the usual, apart from what all bidders did.
    bids: float
    prices: float
    money: float
    stopped: bool


class DailyBidders:
    def __init__(self, database: Database, rows: Sql) -> None:
        """`rows` are impressions with their `day`, `placement` and `revenue`."""
        rows = t"(FROM {rows} WHERE bids IS NOT NULL)"
        self._bids = database.table(_bid_sums(rows))
        self._requests = database.table(t"""
            SELECT day, arm, placement, sum(COLUMNS(['requests', 'revenue']))
            FROM {rows} GROUP BY ALL
        """)

    def days_with_a_stop(self, days: pl.Series) -> set[date]:
        """Those on which a bidder that is large on most days has nearly stopped."""
        daily = self._requests.group_by("day").agg(pl.sum("requests", "revenue"))
        daily = daily.filter(pl.col("day").is_in(days.implode()))
        bids = self._bids.group_by("day", "bidder").agg(pl.sum("bids", "won"))
        every = daily.join(bids.select("bidder").unique(), how="cross")
        every = every.join(bids, ["day", "bidder"], "left").fill_null(0)
        due = (pl.col("bids") / pl.col("requests")).median().over("bidder") * pl.col("requests")
        large = (pl.col("won") / pl.col("revenue")).median().over("bidder") >= LARGE
        return set(every.filter(large, due >= FEWEST_BIDS, pl.col("bids") < STOPPED * due)["day"])

    def changes(
        self, day: date, ordinary: list[date], cells: pl.DataFrame, due: float
    ) -> list[BidderChange]:
        """The clear changes within `cells`. `due` is the day's money."""
        usual = pl.col("day").is_in(ordinary)
        requests = self._requests.join(cells, CELL, "semi")
        # Each cell's ordinary days are scaled to its traffic on this day.
        scales = requests.group_by(CELL).agg(
            scale=pl.col("requests").filter(pl.col("day") == day).sum()
            / pl.col("requests").filter(usual).sum(),
            revenue=pl.col("revenue").filter(usual).sum(),
        )
        scales = scales.filter(pl.col("scale").is_finite())
        if not (revenue := (scales["scale"] * scales["revenue"]).sum()):
            return []
        bidders = (
            self._bids.join(scales, CELL)
            .group_by("bidder")
            .agg(
                (pl.col(SUMS) * pl.col("scale")).filter(usual).sum().name.prefix("usual_"),
                pl.col("bids", "prices").filter(pl.col("day") == day).sum(),
            )
            .filter(pl.col("usual_bids") >= FEWEST_BIDS)
        )
        often = pl.col("bids") / pl.col("usual_bids")
        high = (pl.col("prices") / pl.col("usual_prices") / often).fill_nan(None)
        # What most bidders did is the market's doing. With fewer than three there is no "most".
        if bidders.height >= 3:
            often, high = (each / each.median().clip(0.05) for each in (often, high))
        often, high = _if_clear(often, "usual_bids"), _if_clear(high, "bids")
        margin = pl.col("usual_margin")
        # A higher bid earns the whole rise on its wins. A lower one cannot cost more than leaving.
        worth = often * (margin + pl.col("usual_won") * (high - 1)).clip(0) - margin
        found = bidders.select(
            "bidder", bids=often, prices=high, money=worth * due / revenue, stopped=often < STOPPED
        )
        found = found.filter((pl.col("bids") != 1) | (pl.col("prices") != 1))
        return [BidderChange(*row) for row in found.sort(-pl.col("money").abs()).iter_rows()]


def _if_clear(ratio: pl.Expr, count: str) -> pl.Expr:
    least = pl.max_horizontal(NOTABLE, ERRORS / pl.col(count).sqrt())
    return pl.when((ratio - 1).abs() > least).then(ratio).otherwise(1.0)


def _bid_sums(rows: Sql) -> Sql:
    """SUMS for each day, cell and bidder."""
    each_bid = t"""
        SELECT day, arm, placement, requests, revenue, sold, header_bid, floor AS rows_floor,
            auction IS NOT DISTINCT FROM 'second' AS second_price, unnest(bids) AS bid,
            list_reverse_sort([
                {{price: each.price, bidder: each.bidder}} FOR each IN bids
                IF each.price > 0 AND each.price >= coalesce(each.floor, auctions.floor)
            ]) AS offers
        FROM {rows} AS auctions
    """
    wins, third_offer = (
        t"sold AND bid.bidder = offers[1].bidder",
        t"coalesce(offers[3].price, bid.floor, rows_floor)",
    )
    without_it = t"""CASE WHEN len(offers) < 2 THEN header_bid
        WHEN second_price THEN {third_offer} ELSE offers[2].price END"""
    return t"""
        SELECT day, arm, placement, bid.bidder, sum(requests)::DOUBLE AS bids,
            sum(bid.price * requests) AS prices, sum(if({wins}, revenue, 0)) AS won,
            sum(CASE WHEN {wins} THEN revenue - {without_it} * requests
                -- In second price, the runner-up sets the price.
                WHEN sold AND second_price AND bid.bidder = offers[2].bidder
                THEN (bid.price - {third_offer}) * requests ELSE 0 END) AS margin
        FROM ({each_bid}) WHERE bid.price > 0 GROUP BY ALL
    """
