"""Chooses the prices that get a pricing rule each."""

import math
from collections.abc import Iterable

from floorcast.errors import FloorcastError

# Ad Manager allows a network this many pricing rules.
NETWORK_RULES = 200
# The gap between steps, as a share of the price, where there are rules to spare. Revenue is flat
# near the best floor, so finer steps would only be more rules to enter.
FINEST_GAP = 0.05
# The gap grows by this factor until the ladder fits, which leaves few of the rules unused.
WIDENING = 1.05


def in_cents(price: float) -> int | None:
    """None unless the price is a whole number of cents, as a rule's and a key's must be."""
    cents = round(100 * price)
    return cents if math.isclose(100 * price, cents, abs_tol=1e-6) else None


def choose_ladder(
    low: float, high: float, limits: Iterable[float], current: Iterable[float], most_rules: int
) -> tuple[float, ...]:
    """Round prices from `low` to `high`, the `limits`, and the first of the `current` floors.

    Current floors may take half of the rules that the limits leave. 0 is a step, and needs no rule.
    """
    needed = {round(100 * limit) for limit in limits} - {0}
    if len(needed) >= most_rules:
        raise FloorcastError(
            f"the minimums, maximums and default floors under [policy] take {len(needed):,} rules, "
            f"which leaves none of the {most_rules} for other floors"
        )
    wanted = [cents for cents in dict.fromkeys(map(in_cents, current)) if cents]
    needed.update(
        [cents for cents in wanted if cents not in needed][: (most_rules - len(needed)) // 2]
    )
    gap = FINEST_GAP
    while len(steps := needed | _round_prices(100 * low, 100 * high, gap)) > most_rules:
        gap *= WIDENING
    return tuple(cents / 100 for cents in sorted({0, *steps}))


def _round_prices(low: float, high: float, gap: float) -> set[int]:
    """Prices in cents. Each is the next multiple of 1, 2 or 5 times a power of ten within `gap`."""
    prices, price = set[int](), max(math.ceil(low) - 1, 0)
    while price < high:
        widest = max(gap * max(price, 1), 1)
        power = 10 ** int(math.log10(widest))
        unit = power * max(each for each in (1, 2, 5) if each * power <= widest)
        prices.add(price := (price // unit + 1) * unit)
    return prices
