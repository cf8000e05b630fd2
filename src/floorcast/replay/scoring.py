"""Runs a log in time order, and scores each estimator's prediction of every top bid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.logs.keys import key
from floorcast.logs.schema import with_absent
from floorcast.progress import Progress, no_progress
from floorcast.replay.estimators import Estimators
from floorcast.replay.forecasts import Forecast

# Prices are modelled by their logarithm, so "no bid" becomes "a bid below this".
LOWEST_BID = 0.01
WARM_UP_BIDS = 100
LONGEST_BLOCK = 50_000
# Stepped and smooth forecasts are comparable only on the chance of a range: here, about ±5%.
HALF_BAND = 0.05
LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class Replay:
    # Sums for each hour and estimator: rows, log_likelihood, and error over the `known` rows.
    totals: pl.DataFrame
    warm_up_rows: int
    censored_share: float
    currency: str

    @property
    def metric(self) -> str:
        return "mean_absolute_error" if self.totals["known"].sum() else "log_likelihood"

    def scores(self, *by: str) -> pl.DataFrame:
        known = pl.col("known").sum()
        return self.totals.group_by(*by, "estimator", maintain_order=True).agg(
            pl.col("rows").sum(),
            mean_absolute_error=pl.when(known > 0).then(pl.col("error").sum() / known),
            log_likelihood=pl.col("log_likelihood").sum() / pl.col("rows").sum(),
        )

    def ranking(self) -> pl.DataFrame:
        """The scores over the whole log, best first."""
        return self.scores().sort(self.metric, descending=self.metric == "log_likelihood")

    def as_json(self) -> dict[str, Any]:
        def by_estimator(scores: pl.DataFrame) -> dict[str, Any]:
            return scores.rows_by_key("estimator", named=True, unique=True)

        hours = self.scores("hour").partition_by("hour", as_dict=True, include_key=False)
        return {
            "metric": self.metric,
            "currency": self.currency,
            "warm_up_rows": self.warm_up_rows,
            "censored_share": self.censored_share,
            "estimators": by_estimator(self.ranking()),
            "hours": [
                {"hour": hour.isoformat(), "estimators": by_estimator(scores)}
                for (hour,), scores in hours.items()
            ],
        }


def top_bids(chunks: Iterable[pl.DataFrame], auction: Auction, skipped: Skipped) -> pl.DataFrame:
    """What each row shows of its top bid, in time order. This is all that is kept of the log."""
    bid = pl.coalesce("top_bid", "price") if auction is Auction.FIRST else pl.col("top_bid")
    optional = ("timestamp", "user_id", "placement_id", "top_bid", "true_top_bid")
    log = pl.concat(
        with_absent(chunk, *optional).select(
            "timestamp",
            "sold",
            "floor",
            bid=bid,
            truth="true_top_bid",
            user=key("user_id").fill_null(0),
            placement=key("placement_id").fill_null(0),
        )
        for chunk in chunks
    )
    unexplained = log["sold"] & log["bid"].is_null()
    if unexplained.sum() > log["sold"].sum() / 2:
        raise FloorcastError(
            f"{unexplained.sum():,} of {log['sold'].sum():,} sales have no top_bid. A second-price "
            "sale does not show the top bid, so replay needs that column"
        )
    if not log["timestamp"].count():
        raise FloorcastError("no row has a timestamp, and replay runs a log in time order")
    timed = log.filter(~unexplained).drop_nulls("timestamp")
    skipped.left_out["sales with no top_bid"] += int(unexplained.sum())
    skipped.left_out["no timestamp"] += int((~unexplained).sum()) - timed.height
    # An error over the sold rows alone would favour the estimators that aim too high.
    if not timed["bid"].has_nulls():
        timed = timed.with_columns(truth=pl.coalesce("truth", "bid"))
    return timed.sort("timestamp", maintain_order=True).select(
        "user",
        "placement",
        "truth",
        hour=pl.col("timestamp").dt.truncate("1h"),
        value=pl.coalesce("bid", "floor").clip(LOWEST_BID).log(),
        censored=pl.col("bid").fill_null(0) < LOWEST_BID,
    )


def replay(bids: pl.DataFrame, currency: str, progress: Progress = no_progress) -> Replay:
    """Score every estimator on the rows of `top_bids` that follow the warm-up."""
    seen = (~bids["censored"]).arg_true()
    if len(seen) <= WARM_UP_BIDS:
        raise FloorcastError(
            f"the log shows {len(seen)} top bids, and replay needs more than {WARM_UP_BIDS}"
        )
    estimators, totals, warm_up = Estimators(), [], seen[WARM_UP_BIDS]
    for start, rows in _blocks(warm_up, bids.height):
        block = bids.slice(start, rows)
        users, placements, values, censored = (
            block[name].to_numpy() for name in ("user", "placement", "value", "censored")
        )
        forecasts = estimators.advance(users, placements, values, censored)
        if start:
            totals += [_score(block, name, forecast) for name, forecast in forecasts.items()]
        progress("Replaying", start + block.height, bids.height)
    return Replay(pl.concat(totals), warm_up, 1 - len(seen) / bids.height, currency)


def log_likelihood(forecast: Forecast, values: Floats, censored: Flags) -> Floats:
    """The log chance of a bid near the one that was seen, or of one below the floor."""
    upper = forecast.below(np.where(censored, values, values + HALF_BAND))
    lower = np.where(censored, 0, forecast.below(values - HALF_BAND))
    return np.asarray(np.log(np.maximum(upper - lower, LEAST_CHANCE)))


def _blocks(first: int, rows: int) -> Iterator[tuple[int, int]]:
    start, length = 0, first
    while start < rows:
        yield start, length
        start += length
        length = min(start, LONGEST_BLOCK)


def _score(block: pl.DataFrame, name: str, forecast: Forecast) -> pl.DataFrame:
    likelihoods = log_likelihood(forecast, block["value"].to_numpy(), block["censored"].to_numpy())
    error = (block["truth"] - pl.Series(forecast.median()).exp()).abs()
    scored = block.select("hour", error=error, log_likelihood=likelihoods)
    return scored.group_by("hour", maintain_order=True).agg(
        pl.col("error", "log_likelihood").sum(),
        estimator=pl.lit(name),
        rows=pl.len().cast(pl.Int64),
        known=pl.col("error").count().cast(pl.Int64),
    )
