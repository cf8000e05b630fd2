"""What each price is worth as the floor of a group of impressions, and which prices are allowed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.integrations.prebid.rules import sum_by
from floorcast.model_store.model import Model
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows
from floorcast.settings import Settings

UNLIMITED = 1e9
# Few enough that a batch's tables stay in the cache.
BATCH_ROWS = 1024
GRID_STEPS = 200
# What a unit of price beyond the supported range costs: more than any floor earns by it.
UNSUPPORTED = 10.0


@dataclass(frozen=True)
class FloorValues:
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


def _limits(
    traffic: pl.DataFrame, pricer: Pricer, auction: Auction, risk: float | None
) -> dict[str, Floats]:
    """What the policy wants of each row. The usual floor stands in for a missing current one."""

    def ask(rows: pl.DataFrame) -> pl.DataFrame:
        parts = (PredictedRows(pricer, part, auction) for part in rows.iter_slices(BATCH_ROWS))
        return pl.concat(pl.DataFrame(part.limits(risk, None), nan_to_null=True) for part in parts)

    stated = ask(traffic)
    current = traffic["current_floor"].fill_null(stated["default_floor"])
    # The usual floor may be the model's own, which is no floor to fall back on when it is off.
    usual = traffic["usual_floor"].set(stated["off"] > 0, None)
    limits = ask(traffic.with_columns(current_floor=current.fill_null(usual)))
    return {each.name: each.to_numpy().clip(max=UNLIMITED) for each in limits}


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


def value_floors(
    traffic: pl.DataFrame,
    cell_of: Indices,
    settings: Settings,
    auction: Auction,
    model: Model | None,
    risk: float | None,
    paused: bool,
) -> FloorValues:
    """Rows whose `real` column is false only bring their guardrails."""
    pricer = Pricer(settings, {auction: model}, paused=[auction] if paused else ())
    limits, real = _limits(traffic, pricer, auction, risk), traffic["real"].to_numpy()
    lowest, highest, low, high = (
        limits[end].round(4)
        for end in ("lowest", "highest", "lowest_supported", "highest_supported")
    )
    off, risks, for_revenue = limits["off"], limits["risk"], limits["for_revenue"] > 0
    steered = real & (limits["steered"] > 0)
    rate = settings.all_rates()[model.manifest.currency] if model else 1.0
    prices = _price_grid(model, rate, [limits["fallback"].round(4), lowest, highest])

    cells = int(cell_of.max()) + 1
    gain, pull, excess = np.zeros((3, cells, len(prices)))
    ideal = 0.0
    for start in range(0, traffic.height, BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        predicted = PredictedRows(pricer, traffic[rows], auction)
        failure, revenue = predicted.probe(np.tile(prices, (len(real[rows]), 1)))
        revenue -= predicted.doubts(prices, limits["fallback"][rows])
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

    return FloorValues(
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
