"""What an OpenRTB bid request says of its impressions, in floorcast's own terms."""

import math
from typing import NamedTuple

from floorcast.errors import RequestError
from floorcast.openrtb.bid_request import (
    Json,
    part,
    read_page,
    read_placement,
    read_user,
    text,
)
from floorcast.openrtb.decoding import decode_bid_request
from floorcast.openrtb.prebid_floors import floor_minimum, floors_part
from floorcast.settings import Settings

# Real pages ask for a few dozen slots at most.
MOST_IMPS = 1000

# An `imp`: its id, its placement, the least floor that it allows, that floor's currency, and
# whether there are the rates that it takes to price it.
Imp = tuple[str, Json, float | None, str, bool]


class BidRequest(NamedTuple):
    id: str
    # The `at` field.
    auction_type: str
    user: Json
    page: Json
    referrer: str
    imps: list[Imp]


def read_bid_request(source: bytes, settings: Settings) -> BidRequest:
    """Raises RequestError."""
    openrtb = settings.openrtb
    request = decode_bid_request(source, tuple(openrtb.fields.values()))
    listed = request.get("imp")
    if type(listed) is not list or not 0 < len(listed) <= MOST_IMPS:
        raise RequestError(f"bid_request.imp: must be a list of 1 to {MOST_IMPS:,} impressions")
    prebid_floors, imps = floors_part(request), []
    for at, imp in enumerate(listed):
        floor, currency = _own_floor(imp, at), _currency(imp, at)
        minimum = floor_minimum(imp, prebid_floors, currency, settings)
        floor = max(floor or 0.0, minimum) if minimum else floor
        has_rates = minimum is not None and (
            currency == settings.currency or currency in settings.rates
        )
        imps.append((text(imp.get("id")), read_placement(imp), floor, currency, has_rates))
    return BidRequest(
        text(request.get("id")),
        text(request.get("at")).removesuffix(".0"),
        read_user(request),
        read_page(request, openrtb),
        text(part(request, "site").get("ref")),
        imps,
    )


def _own_floor(imp: Json, at: int) -> float | None:
    if type(imp) is not dict:
        raise RequestError(f"bid_request.imp[{at}]: must be a JSON object")
    stated = imp.get("bidfloor")
    if stated is None or stated == "":
        return None
    try:
        floor = float(stated)
    except TypeError, ValueError, OverflowError:
        floor = math.nan
    if type(stated) is bool or not 0 <= floor < math.inf:
        raise RequestError(f"bid_request.imp[{at}].bidfloor: must be a number of zero or more")
    return floor


def _currency(imp: Json, at: int) -> str:
    currency = imp.get("bidfloorcur") or "USD"
    if type(currency) is not str:
        raise RequestError(f"bid_request.imp[{at}].bidfloorcur: must be a code such as USD")
    return currency.strip().upper()
