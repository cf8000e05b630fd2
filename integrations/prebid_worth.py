"""What each price is worth as the floor of a group of impressions, and which prices are allowed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.auctions.kind import Auction
from floorcast.integrations.prebid_rules import Floats, Indices, sum_by
from floorcast.pricing.manifest import Curve
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.store import Model
from floorcast.pricing.table import price_table, probe_table
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS, Guardrails, Policy, Rule

UNLIMITED = 1e9
BATCH_ROWS = 4096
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


def guardrail(traffic: pl.DataFrame, settings: Settings, key: str, unset: float) -> Floats:
    """The value of one `[policy]` key for each row.

    A pricer with no model answers with the default floor, so it is given the key as that: the
    gateway's own matching of rules then decides.
    """

    def number(section: Guardrails) -> float | None:
        value = getattr(section, key)
        if key == "objective":
            return value and float(value == "revenue") + 1
        return None if value is None or value is False else float(value)

    overall = number(settings.policy)
    rules = tuple(
        Rule(**rule.model_dump(include=set(RULE_FIELDS)), default_floor=number(rule))
        for rule in settings.policy.rules
    )
    policy = Policy(default_floor=UNLIMITED if overall is None else overall, rules=rules)
    pricer = Pricer(Settings(policy=policy), {})
    fields = traffic.select(RULE_FIELDS)
    values = price_table(pricer, fields, Auction.FIRST)["recommended_floor"].to_numpy()
    return np.where(values == UNLIMITED, unset, values)


def _limits(
    traffic: pl.DataFrame, settings: Settings, running: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's fallback floor, its lowest and highest allowed floor, and whether it is off."""
    default = guardrail(traffic, settings, "default_floor", np.nan)
    stated = traffic["current_floor"].to_numpy()
    stated = np.where(np.isnan(stated), default, stated)
    current = np.where(np.isnan(stated), traffic["usual_floor"].to_numpy(), stated)
    lowest = guardrail(traffic, settings, "min_floor", 0)
    highest = np.maximum(guardrail(traffic, settings, "max_floor", UNLIMITED), lowest)
    step = guardrail(traffic, settings, "max_step", UNLIMITED)
    low = np.fmin(np.fmax(current - step, lowest), highest)
    high = np.fmax(np.fmin(current + step, highest), lowest)
    # The usual floor may be the model's own, which is no floor to fall back on when it is off.
    off = guardrail(traffic, settings, "off", 0) + (not running)
    low, high = (np.where(off, np.nan_to_num(stated), end).round(4) for end in (low, high))
    return np.clip(np.nan_to_num(current).round(4), low, high), low, high, off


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
    fallback, lowest, highest, off = _limits(traffic, settings, running)
    risks = (
        guardrail(traffic, settings, "risk", np.nan) if risk is None else np.full(len(off), risk)
    )
    objective = guardrail(traffic, settings, "objective", 0)
    for_revenue = (objective == 2) | np.isnan(risks)
    real = traffic["real"].to_numpy()
    steered, rate, supported = np.zeros_like(real), 1.0, np.array([0, UNLIMITED])
    if model is not None:
        # The gateway's refusals, such as of revenue from a model that cannot tell it, hold here.
        price_table(pricer, traffic, auction, risk)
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
        failure, revenue = probe_table(pricer, traffic[rows], auction, prices)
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
