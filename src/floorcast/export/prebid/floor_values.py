"""What each price is worth as the floor of a cell: of the lookups that share all their values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.export.prebid.limits import UNLIMITED
from floorcast.export.prebid.rules import sum_by
from floorcast.model_store.model import Model
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows

# Few enough that a batch's tables stay in the cache.
BATCH_ROWS = 1024
GRID_STEPS = 200
# What a unit of price beyond the supported range costs: more than any floor earns by it.
UNSUPPORTED = 10.0


@dataclass(frozen=True)
class FloorValues:
    """Each is [cells, prices] or [cells], summed over impressions."""

    # Expected revenue; or under a risk, minus the expected pinball loss, whose best floor is the
    # highest within the risk. Less a cost for leaving the supported range, or for leaving the
    # fallback floor where the model does not choose.
    worth: Floats
    # The failure rate less the risk, and less `max_risk`.
    excess: Floats
    beyond_max_risk: Floats
    # The mean top bid, and the impressions whose floor the model chooses.
    level: Floats
    steered: Floats
    # The lowest supported floor of those.
    least: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The cells of each part in turn."""
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def merged(self, group_of: Indices, groups: int) -> Self:
        return type(self)(*(sum_by(group_of, each, groups) for each in vars(self).values()))


def price_grid(
    lookups: pl.DataFrame, ladders: list[Floats], model: Model | None, rate: float
) -> Floats:
    """Every guardrail and step, and enough prices besides to be close to any floor."""
    prices = [lookups[name].to_numpy() for name in ("fallback", "lowest", "highest")]
    if model is not None:
        low, high = np.array(model.manifest.supported_range) * rate
        piles = np.array(model.manifest.ticks) / model.manifest.ticks_per_unit * rate
        # Exploration reaches beyond the supported range, and `max_risk` must be known there too.
        top = max(high, 1e-4)
        steps = np.geomspace(max(low, high / 500, 1e-4), top, GRID_STEPS)
        steps = np.concatenate([steps, np.geomspace(top, 4 * top, GRID_STEPS // 10)])
        prices += [steps.round(2 if high > 0.2 else 4), piles[piles <= high], np.array([low, high])]
    grid = np.unique(np.concatenate([[0.0], *prices, *ladders]).round(4))
    return np.asarray(grid[grid < UNLIMITED / 2])


def value_floors(
    rows: pl.DataFrame,
    members: csr_array,
    prices: Floats,
    pricer: Pricer,
    auction: Auction,
    risk: float | None,
) -> FloorValues:
    """`rows` have their `max_risk`, and `members` is [cells, rows]: each row's weight in a cell."""
    cells, by_row = members.shape[0], members.tocsc()
    totals = [*np.zeros((3, cells, len(prices))), *np.zeros((3, cells))]
    for start in range(0, rows.height, BATCH_ROWS):
        batch, weights = (
            rows.slice(start, BATCH_ROWS),
            by_row[:, start : start + BATCH_ROWS].tocsr(),
        )
        touched = np.flatnonzero(np.diff(weights.indptr))
        values = _row_values(PredictedRows(pricer, batch, auction), batch, prices, risk)
        for total, each in zip(totals, values, strict=True):
            total[touched] += weights[touched] @ each
    return FloorValues(*totals)


def _row_values(
    predicted: PredictedRows, rows: pl.DataFrame, prices: Floats, risk: float | None
) -> tuple[Floats, ...]:
    limits = {name: each[:, None] for name, each in predicted.limits(risk, None).items()}
    fallback, steered = limits["fallback"].round(4), limits["steered"] > 0
    low, high = limits["lowest_supported"].round(4), limits["highest_supported"].round(4)
    failure, revenue = predicted.probe(np.tile(prices, (rows.height, 1)))
    revenue -= predicted.doubts(prices, np.ascontiguousarray(fallback[:, 0]))
    excess = np.nan_to_num(failure - limits["risk"]) * (limits["off"] == 0)
    pinball = np.cumsum(excess * np.diff(prices, prepend=0), axis=1)
    gain = np.where(limits["for_revenue"] > 0, revenue - revenue[:, :1], -pinball)
    low, high = np.where(steered, low, fallback), np.where(steered, high, fallback)
    outside = np.maximum(np.maximum(low - prices, prices - high), 0)
    level, _ = predicted.curve_terms(np.zeros(rows.height))
    return (
        np.where(steered, gain, 0) - UNSUPPORTED * outside,
        excess,
        np.nan_to_num(failure - rows["max_risk"].to_numpy()[:, None]),
        np.nan_to_num(level),
        steered[:, 0].astype(np.float64),
        (low * steered)[:, 0],
    )
