"""What each bidder did on each day, and what a change in that was worth."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from floorcast.analysis.uplift.unit_totals import add_up
from floorcast.logs.bids import entries_of

CELL = ["arm", "placement"]
KEYS = ["day", *CELL, "bidder"]
# `won` is the revenue of a bidder's wins, and `margin` what would have been lost without its bids.
SUMS = ("bids", "prices", "won", "margin")
NO_CELLS = pl.Schema({"day": pl.Date(), "arm": pl.Categorical(), "placement": pl.UInt64()})
NO_BIDS = pl.Schema({**NO_CELLS, "bidder": pl.String()} | dict.fromkeys(SUMS, pl.Float64()))
NO_REQUESTS = pl.Schema({**NO_CELLS, "requests": pl.Int64(), "revenue": pl.Float64()})
# A large bidder wins this share of revenue. It has stopped below this share of its usual bids.
LARGE, STOPPED = 0.05, 0.25
# A change is named from this size, and this many standard errors, up.
NOTABLE, ERRORS = 0.15, 4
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
    def __init__(self) -> None:
        self._bids, self._requests = NO_BIDS.to_frame(), NO_REQUESTS.to_frame()

    def add(self, rows: pl.DataFrame) -> None:
        if "bids" in rows:
            rows = rows.filter(pl.col("bids").is_not_null())
            self._bids = add_up([_bids_of(rows)], self._bids, KEYS)
            requests = rows.select(list(NO_REQUESTS))
            self._requests = add_up([requests], self._requests, list(NO_CELLS))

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


def _bids_of(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each bid."""
    bids = entries_of(rows["bids"]).filter(pl.col("price") > 0)
    shared = (*NO_CELLS, "auction", "requests", "sold", "revenue", "header_bid")
    bids = bids.hstack(rows.select(*shared, row_floor="floor")[bids["row"]])
    floor = pl.coalesce("floor", "row_floor")
    bids = bids.with_columns(offer=pl.when(pl.col("price") >= floor).then("price"))
    bids = bids.sort("row", "offer", descending=[False, True], nulls_last=True)

    def offer_after(places: int) -> pl.Expr:
        same = pl.col("row").shift(-places) == pl.col("row")
        return pl.when(same).then(pl.col("offer").shift(-places))

    first = pl.col("row").ne_missing(pl.col("row").shift()) & (pl.col("sold") > 0)
    wins, second_price = first & pl.col("offer").is_not_null(), pl.col("auction") == "second"
    in_second_price = pl.when(offer_after(1).is_not_null()).then(offer_after(2).fill_null(floor))
    without_it = pl.when(second_price).then(in_second_price).otherwise(offer_after(1))
    margin = pl.col("revenue") - without_it.fill_null(pl.col("header_bid")) * pl.col("requests")
    # In second price, the runner-up sets the price.
    sets_price = wins.shift() & (pl.col("row") == pl.col("row").shift()) & second_price
    set_by_it = (pl.col("offer") - offer_after(1).fill_null(floor)) * pl.col("requests")
    return bids.select(
        *KEYS,
        bids=pl.col("requests").cast(pl.Float64),
        prices=pl.col("price") * pl.col("requests"),
        won=wins * pl.col("revenue"),
        margin=pl.when(wins).then(margin).when(sets_price).then(set_by_it).fill_null(0.0),
    )
