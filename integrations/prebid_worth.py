"""What each price is worth as the floor of a group of impressions, and which prices are allowed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.auctions.arrays import Floats, Indices
from floorcast.auctions.kind import Auction
from floorcast.integrations.prebid_rules import sum_by
from floorcast.pricing.manifest import Curve
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.store import Model
from floorcast.pricing.table import Appraised, limits_table
from floorcast.protos.floors_pb2 import OBJECTIVE_REVENUE
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS

UNLIMITED = 1e9
# Few enough that a batch's tables stay in the cache.
BATCH_ROWS = 1024
GRID_STEPS = 200
# What a unit of price beyond the supported range costs: more than any floor earns by it.
UNSUPPORTED = 10.0


@dataclass(frozen=True)
class Worth:
    """For each cell of impressions. The tables are [cells, prices], summed over impressions."""

    prices: Floats
    # Expected revenue; or under a risk, minus the expected pinball loss, whose best floor is the
    # highest within the risk. Both count from no floor, and only where the model sets the floor.
    gain: Floats
    # Minus the distance from the supported range, or from the fallback floor where that applies.
    pull: Floats
    # The failure rate less the risk.
    excess: Floats
    # What the guardrails allow, and the lowest floor that the supported range also allows.
    lowest: Floats
    highest: Floats
    lowest_supported: Floats
    # The gain if every impression had its own best floor.
    ideal_gain: float
    modelled_rows: int


def _limits(traffic: pl.DataFrame, settings: Settings, running: bool) -> dict[str, Floats]:
    """The gateway's limits for each row, and the `fallback` floor within them."""
    fields = traffic.select(RULE_FIELDS)
    default = pl.Series(limits_table(settings, fields)["default_floor"], nan_to_null=True)
    stated = traffic["current_floor"].fill_null(default)
    current = stated.fill_null(traffic["usual_floor"])
    limits = limits_table(settings, fields.with_columns(current_floor=current))
    off = (limits["off"] > 0) | (not running)
    # The usual floor may be the model's own, which is no floor to fall back on when it is off.
    lowest, highest = (
        np.where(off, stated.fill_null(0), limits[end].clip(max=UNLIMITED)).round(4)
        for end in ("lowest", "highest")
    )
    fallback = np.clip(current.fill_null(0).to_numpy().round(4), lowest, highest)
    return limits | {"off": off, "lowest": lowest, "highest": highest, "fallback": fallback}


def _price_grid(model: Model | None, rate: float, needed: list[Floats]) -> Floats:
    """Every guardrail, and enough prices besides to be close to any floor."""
    fallback, *ends = needed
    prices = [np.quantile(fallback, np.linspace(0, 1, GRID_STEPS), method="nearest"), *ends]
    if model is not None:
        low, high = np.array(model.manifest.supported_range) * rate
        piles = np.array(model.manifest.ticks) / model.manifest.ticks_per_unit * rate
        steps = np.geomspace(max(low, high / 500, 1e-4), max(high, 1e-4), GRID_STEPS)
        prices += [steps.round(2 if high > 0.2 else 4), piles[piles <= high], np.array([low, high])]
    grid = np.unique(np.concatenate([[0.0], *prices]).round(4))
    return np.asarray(grid[grid < UNLIMITED / 2])


def find_worth(
    traffic: pl.DataFrame,
    cell_of: Indices,
    settings: Settings,
    auction: Auction,
    model: Model | None,
    risk: float | None,
    running: bool,
) -> Worth:
    """Rows whose `real` column is false only bring their guardrails."""
    pricer = Pricer(settings, {auction: model})
    limits = _limits(traffic, settings, running)
    fallback, lowest, highest, off = (
        limits[key] for key in ("fallback", "lowest", "highest", "off")
    )
    risks = limits["risk"] if risk is None else np.full(len(off), risk)
    for_revenue = (limits["objective"] == OBJECTIVE_REVENUE) | np.isnan(risks)
    real = traffic["real"].to_numpy()
    steered, rate, supported = np.zeros_like(real), 1.0, np.array([0, UNLIMITED])
    if model is not None:
        rate = settings.all_rates()[model.manifest.currency]
        supported = (np.array(model.manifest.supported_range) * rate).round(4)
        earns = auction is Auction.SECOND or Curve.REVENUE in model.manifest.curves
        steered = real & (off == 0) & (earns | ~for_revenue)
    prices = _price_grid(model, rate, [fallback, lowest, highest])

    cells = int(cell_of.max()) + 1
    gain, pull, excess = np.zeros((3, cells, len(prices)))
    low, high, ideal = fallback.copy(), fallback.copy(), 0.0
    for start in range(0, traffic.height, BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        appraised = Appraised(pricer, traffic[rows], auction)
        if model is not None:
            # The gateway's refusals, as of revenue from a model that cannot tell it, hold here.
            appraised.price(risk, None)
        failure, revenue = appraised.probe(np.tile(prices, (len(real[rows]), 1)))
        steered[rows] &= ~np.isnan(failure[:, 0])
        for end, limit in zip((low, high), supported, strict=True):
            end[rows] = np.where(
                steered[rows], np.clip(limit, lowest[rows], highest[rows]), end[rows]
            )
        over = np.nan_to_num(failure - risks[rows, None]) * (real & (off == 0))[rows, None]
        pinball = np.cumsum(over * np.diff(prices, prepend=0), axis=1)
        own = np.where(for_revenue[rows, None], revenue - revenue[:, :1], -pinball)
        own = np.where(steered[rows, None], own, 0)
        outside = np.maximum(np.maximum(low[rows, None] - prices, prices - high[rows, None]), 0)
        allowed = (outside == 0) & ((over <= 0) | (prices == low[rows, None]))
        ideal += np.where(allowed, own, -np.inf).max(axis=1)[steered[rows]].sum()
        cost = np.where(steered[rows], UNSUPPORTED, real[rows])[:, None]
        for total, each in ((gain, own), (pull, -cost * outside), (excess, over)):
            total += sum_by(cell_of[rows], each, cells)

    def extreme(values: Floats, pick: np.ufunc, start: float) -> Floats:
        found = np.full(cells, start)
        pick.at(found, cell_of, values)
        return found

    return Worth(
        prices,
        gain,
        pull,
        excess,
        extreme(lowest, np.maximum, 0.0),
        extreme(highest, np.minimum, UNLIMITED),
        extreme(np.where(steered, low, lowest), np.maximum, 0.0),
        float(ideal),
        int(steered.sum()),
    )
