"""The floors that Prebid puts in a bid request beside each `imp.bidfloor`."""

import math
from collections.abc import Iterator

import msgspec

from floorcast.openrtb.bid_request import MEDIA_TYPES, Json, part, parts, text
from floorcast.settings import Settings


def floors_part(parent: Json) -> Json:
    """`ext.prebid.floors`, of a request or of an `imp`."""
    return part(part(part(parent, "ext"), "prebid"), "floors")


def floor_minimum(imp: Json, shared: Json, currency: str, settings: Settings) -> float | None:
    """The `floorMin` of the `imp`, or else the request's, in `currency`. None if that has no rate.

    `shared` is the request's `floors_part`.
    """
    own = floors_part(imp)
    if not (own or shared):
        return 0.0
    minimum = _price(own.get("floorMin")) or _price(shared.get("floorMin"))
    stated = own.get("floorMinCur") or shared.get("floorMinCur")
    stated = stated or part(shared, "data").get("currency")
    return _converted(minimum, _code(stated), currency, settings) if minimum else 0.0


def raise_format_floors(imp: Json, floor: float, currency: str, settings: Settings) -> None:
    """A bidder reads the floor of its format or size first, so none may stay below the new one."""
    for ext in _format_extensions(imp):
        if "bidfloor" in ext:
            own_currency = _code(ext.get("bidfloorcur") or currency)
            least = _converted(floor, currency, own_currency, settings)
            if least is not None and _price(ext["bidfloor"]) < least:
                ext["bidfloor"] = least


def _format_extensions(imp: Json) -> Iterator[Json]:
    for medium in (part(imp, name) for name in MEDIA_TYPES):
        yield from (part(each, "ext") for each in (medium, *parts(medium, "format")))


def _converted(price: float, source: str, target: str, settings: Settings) -> float | None:
    if source == target:
        return price
    rates = settings.all_rates()
    if source not in rates or target not in rates:
        return None
    # Upwards, since each of these is a minimum.
    return math.ceil(round(min(price * rates[source] / rates[target], 1e300) * 1e4, 6)) / 1e4


def _code(currency: object) -> str:
    return text(currency).strip().upper() or "USD"


def _price(value: object) -> float:
    """0 for anything that is not a price."""
    try:
        price = float(bytes(value) if isinstance(value, msgspec.Raw) else text(value))
    except ValueError:
        return 0.0
    return price if 0 < price < math.inf else 0.0
