"""Checks an event's prices, and brings them to one currency."""

from typing import Any

from floorcast.auction import HIGHEST_PRICE
from floorcast.ingest.prebid.event import JunkError, Scalar

# No bid comes near a CPM of a million dollars. Publishers do block a format with a floor of 999999.
MOST_DOLLARS = 1e6


class NoRateError(JunkError):
    """Its argument is the code of a currency that has no rate."""


class Prices:
    def __init__(self, rates: dict[str, float]) -> None:
        self._rates: dict[Scalar, float] = dict(rates.items())
        if "USD" in rates:
            self._rates[None] = rates["USD"]
        self._highest = min(MOST_DOLLARS * rates.get("USD", HIGHEST_PRICE), HIGHEST_PRICE)

    def convert(self, amount: Any, currency: Scalar, key: str) -> float:
        """`key` names the amount in a message."""
        rate = self._rates.get(currency) or self._rate(currency)
        try:
            if 0 <= (price := float(amount) * rate) <= self._highest:
                return price
        except TypeError, ValueError, OverflowError:
            pass
        raise JunkError(f"{key} cannot be {amount!r:.60}")

    def floor(self, amount: Scalar, currency: Scalar, key: str) -> float:
        """An absent floor is 0, whatever its currency."""
        return round(self.convert(amount, currency, key), 6) if amount else 0.0

    def _rate(self, currency: Scalar) -> float:
        # Prebid takes a price with no currency to be in dollars.
        code = str(currency or "USD").upper()
        if code in self._rates:
            return self._rates[code]
        if len(code) == 3 and code.isascii() and code.isalpha():
            raise NoRateError(code)
        raise JunkError(f"{currency!r:.60} is not a currency")
