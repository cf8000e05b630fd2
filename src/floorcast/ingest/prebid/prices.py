"""Checks an event's numbers, and brings its prices to one currency."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from floorcast.auction import HIGHEST_PRICE
from floorcast.ingest.prebid.event import BrokenEventError, Scalar

# From an amount, its currency, and its key for a message.
Price = Callable[[Scalar, Scalar, str], float]


class NoRateError(Exception):
    """Holds a currency with no rate."""


def checked_number(value: Any, name: str, lowest: float, highest: float) -> float:
    try:
        if lowest <= (number := float(value)) <= highest:
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise BrokenEventError(f"{name} cannot be {repr(value)[:60]}")


def converter(rates: dict[str, float]) -> Price:
    @lru_cache(maxsize=100_000)
    def price(amount: Scalar, currency: Scalar, name: str) -> float:
        rate = rates.get(str(currency or "USD").upper())
        if rate is None:
            raise NoRateError(currency or "USD")
        return round(checked_number(amount, name, 0, HIGHEST_PRICE) * rate, 6)

    return price
