"""Checks an event's numbers, and brings its prices to one currency."""

from typing import Any

from floorcast.auction import HIGHEST_PRICE
from floorcast.integrations.prebid.importing.event import BrokenEventError


class NoRateError(Exception):
    """Holds a currency with no rate."""


def checked_number(value: Any, name: str, lowest: float, highest: float) -> float:
    try:
        if lowest <= (number := float(value)) <= highest:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise BrokenEventError(f"{name} cannot be {repr(value)[:60]}")


class Converter:
    def __init__(self, rates: dict[str, float]) -> None:
        self._rates = rates

    def price(self, amount: Any, currency: Any, name: str) -> float:
        """`name` is the amount's key, for a message."""
        rate = self._rates.get(currency) or self._rates.get(str(currency or "USD").upper())
        if rate is None:
            raise NoRateError(currency or "USD")
        return round(checked_number(amount, name, 0, HIGHEST_PRICE) * rate, 6)
