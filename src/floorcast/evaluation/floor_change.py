"""What one set of floors would earn against another, overall and by placement.

The model's own estimate is the starting point. A curve fitted to what it got wrong on the explored
rows then corrects it, so the figure holds whether or not the model is right.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction, revenue
from floorcast.estimate import Estimate
from floorcast.evaluation.bids import bids_of, has_outcome
from floorcast.evaluation.sums import GROUPS, Mean
from floorcast.features.fields import POSITION
from floorcast.features.table import impressions_of
from floorcast.logs.keys import key
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import best_header_bid, with_absent
from floorcast.measurement.explored import MOST_ROWS, Draws, explore_centres, explored_rows
from floorcast.measurement.regression import Prior, Regression
from floorcast.model_store.revenue_curve import TERMS
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows

# So wide that the log decides, and that the interval opens up where the log has no floors.
MODEL_ERROR = Prior(fixed_bids=0, spread=0.6, bend=1.5, own_bend=0.3, header_bid=0)
Z_95 = 1.96
SHOWN_PLACEMENTS, FEWEST_SHOWN_ROWS = 20, 200


@dataclass
class Gain(Estimate):
    """As a fraction of what the other floors earn."""

    # The share of the floors that lie beyond those that the log tried in their placement.
    beyond_tried: float = 0.0


@dataclass(kw_only=True)
class PlacementGain(Gain):
    placement: str
    share: float


@dataclass(kw_only=True)
class FloorChange(Gain):
    # "random floors", those "for each bidder", or "replay" of second-price bids.
    method: str
    placements: list[PlacementGain] = field(default_factory=list)


def by_placement(
    log: pl.DataFrame, method: str, gains_of: Callable[[list[Flags]], list[Gain | None]]
) -> FloorChange | None:
    """`gains_of` tells the gain of each set of rows, or gives none."""
    placements = with_absent(log, "placement_id")["placement_id"]
    counts = placements.drop_nulls().value_counts().filter(pl.col("count") >= FEWEST_SHOWN_ROWS)
    names = counts.sort("count", "placement_id", descending=True).head(SHOWN_PLACEMENTS)[:, 0]
    parts = [placements.eq_missing(name).to_numpy() for name in names]
    gains = gains_of([np.full(log.height, True), *parts])
    if not gains or not gains[0]:
        return None
    shown = [
        PlacementGain(**vars(gain), placement=name, share=float(rows.mean()))
        for name, gain, rows in zip(names, gains[1:], parts, strict=True)
        if gain
    ]
    return FloorChange(**vars(gains[0]), method=method, placements=shown)


class FloorChangeTally:
    def __init__(self, pricer: Pricer, auction: Auction) -> None:
        self._pricer, self._auction = pricer, auction
        self._explored = EvenSample(MOST_ROWS)
        self._usual_level = 0.0

    def add(self, log: pl.DataFrame) -> None:
        """At most BATCH_ROWS. Only the explored ones are kept."""
        log = log.with_columns(explore_centres(log)).drop_nulls("centre")
        if (log := log.filter(has_outcome(log))).is_empty():
            return
        level, terms, expected = self._describe(self._predict(log), log["floor"].to_numpy())
        log = with_absent(log, "request_id").with_columns(
            placement=_placement_hashes(log),
            draw=key("request_id"),
            best_header_bid=best_header_bid(log),
        )
        self._explored.add(explored_rows(log, level, terms, expected))

    def result(self, sample: pl.DataFrame, floors: Floats, others: Floats) -> FloorChange | None:
        """For floors on an even sample of the log. None if the log cannot tell."""
        replayed, measured = (
            partial(way, sample, floors, others) for way in (self._replayed, self._measured)
        )
        return by_placement(sample, "replay", replayed) or by_placement(
            sample, "random floors", measured
        )

    def _replayed(
        self, sample: pl.DataFrame, floors: Floats, others: Floats, parts: list[Flags]
    ) -> list[Gain | None]:
        if self._auction is not Auction.SECOND:
            return []
        user = key("user_id").fill_null(pl.int_range(pl.len()).hash()) % GROUPS
        groups = with_absent(sample, "user_id").select(user.cast(pl.Int64)).to_series().to_numpy()
        bids = bids_of(sample, self._auction, groups)
        earned = [bids.earnings(self._auction, each) for each in (floors, others)]
        if np.isnan(earned).any():
            return []

        def gain(rows: Flags) -> Gain | None:
            means = Mean(), Mean()
            for mean, each in zip(means, earned, strict=True):
                mean.add(groups[rows], each[rows])
            new, old = (mean.result() for mean in means)
            found = new and old and new.gain_over(old)
            return Gain(found.value, found.low, found.high) if found else None

        return [gain(rows) for rows in parts]

    def _measured(
        self, sample: pl.DataFrame, floors: Floats, others: Floats, parts: list[Flags]
    ) -> list[Gain | None]:
        explored = self._explored.rows()
        if explored.is_empty() or not (draws := Draws.of(explored)):
            return []
        regression = Regression(draws)
        error = regression.fit(MODEL_ERROR)
        known = sample.select(has_outcome(sample)).to_series().to_numpy()
        logged = np.where(known, sample["floor"].to_numpy(), others)
        # Each is [rows, 1 + terms]: what the model expects at a floor, and the terms of its error.
        new, old, actual = np.empty((3, sample.height, 1 + 2 * TERMS), np.float32)
        level = np.empty(sample.height)
        for start in range(0, sample.height, BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            predicted = self._predict(sample[batch])
            for out, at in ((new, floors), (old, others), (actual, logged)):
                level[batch], terms, expected = self._describe(predicted, at[batch])
                out[batch] = np.column_stack([expected, terms * level[batch, None]])
        curves = regression.curves_of(_placement_hashes(sample))
        beyond = _beyond(draws, regression, curves, floors / level) & (floors != others)
        earned = revenue(sample["sold"].fill_null(False), sample["price"], best_header_bid(sample))

        def total(changes: np.ndarray, rows: Flags) -> tuple[float, float]:
            sums = [np.bincount(curves[rows], each, len(error.weights)) for each in changes[rows].T]
            mean, variance = regression.total(error, np.column_stack(sums[1:]))
            return sums[0].sum() + mean, variance

        def gain(rows: Flags) -> Gain | None:
            change, variance = total(new - old, rows := rows & known)
            base = earned[rows].sum() + total(old - actual, rows)[0]
            if not base > 0:
                return None
            value, margin = float(change / base), float(Z_95 * np.sqrt(max(variance, 0)) / base)
            return Gain(value, value - margin, value + margin, float(beyond[rows].mean()))

        return [gain(rows) for rows in parts]

    def _predict(self, log: pl.DataFrame) -> PredictedRows:
        return PredictedRows(self._pricer, log, self._auction)

    def _describe(self, predicted: PredictedRows, floors: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's price level, its terms, and what the model expects it to earn, or 0."""
        level, terms = predicted.curve_terms(floors)
        self._usual_level = self._usual_level or float(np.nanmedian(level))
        # The model may err otherwise on dear impressions, which hold the money, than on cheap ones.
        dearness = np.log(level / self._usual_level).clip(-2, 2)[:, None]
        expected = np.nan_to_num(predicted.probe(floors[:, None])[1, :, 0])
        return level, np.hstack([terms, terms * dearness]), expected


def _placement_hashes(log: pl.DataFrame) -> np.ndarray:
    placements = with_absent(log, "placement_id").select("placement_id")
    return impressions_of(placements).hashes[:, POSITION["placement_id"]]


def _beyond(draws: Draws, regression: Regression, curves: np.ndarray, floors: Floats) -> Flags:
    count = len(regression.placements) + 1
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lowest, regression.curves, draws.floors)
    np.maximum.at(highest, regression.curves, draws.floors)
    return np.asarray((floors < lowest[curves]) | (floors > highest[curves]))
