"""Answers an OpenRTB bid request by way of the native call."""

import math
from collections.abc import Callable

import orjson

from floorcast.auction import Auction
from floorcast.errors import RequestError
from floorcast.integrations.openrtb.bid_request import (
    Json,
    part,
    read_page,
    read_placement,
    read_user,
    text,
)
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings

MOST_IMPS = 1000
AUCTIONS = {"1": pb.AUCTION_FIRST_PRICE, "2": pb.AUCTION_SECOND_PRICE}


def answer_openrtb(
    answer: Callable[[bytes], bytes], settings: Settings, request: pb.GetOpenRtbFloorsRequest
) -> pb.GetOpenRtbFloorsResponse:
    """A floor for each `imp`, in its own currency. Raises RequestError.

    `answer` takes a serialised GetFloorsRequest and returns a serialised GetFloorsResponse.
    Safe from any thread. Call `warm_up` once beforehand, or the first request waits for it.
    """
    bid_request = _parse(request.bid_request)
    response = pb.GetOpenRtbFloorsResponse(id=text(bid_request.get("id")))
    user, page = read_user(bid_request), read_page(bid_request, settings.openrtb)
    referrer = text(part(bid_request, "site").get("ref"))
    by_currency: dict[str, list[int]] = {}
    for at, imp in enumerate(bid_request["imp"]):
        floor, currency = _own_floor(imp, at), _currency(imp, at)
        impression = response.impressions.add(
            id=text(imp.get("id")),
            user=user,
            page=page,
            placement=read_placement(imp),
            current_floor=floor,
            min_floor=floor,
        )
        if referrer:
            impression.context.referrer = referrer
        # This stands unless the currency has a rate.
        response.floors.add(impression_id=impression.id, floor=floor or 0, reason=pb.REASON_NO_RATE)
        response.currencies.append(currency)
        by_currency.setdefault(currency, []).append(at)

    auction = request.auction or AUCTIONS.get(text(bid_request.get("at")))
    for currency, places in by_currency.items():
        if currency != settings.currency and currency not in settings.rates:
            continue
        native = pb.GetFloorsRequest(
            id=response.id,
            auction=auction or Auction(settings.openrtb.auction).wire_number,  # type: ignore[arg-type]
            risk=request.risk if request.HasField("risk") else None,
            currency=currency,
            impressions=[response.impressions[at] for at in places],
            objective=request.objective,
            dry_run=request.dry_run,
        )
        answered = pb.GetFloorsResponse.FromString(answer(native.SerializeToString()))
        response.model_version = answered.model_version
        for at, priced in zip(places, answered.floors, strict=True):
            response.floors[at].CopyFrom(priced)
    return response


def warm_up() -> None:
    """Load the user-agent parser and the table of regions now, so that no request waits."""
    read_user({"device": {"ua": "Mozilla/5.0", "geo": {"country": "us", "region": "nj"}}})


def _parse(source: str) -> Json:
    try:
        bid_request = orjson.loads(source.removeprefix("\ufeff"))
    except orjson.JSONDecodeError as error:
        raise RequestError(f"bid_request: not valid JSON: {error}") from None
    if type(bid_request) is not dict:
        raise RequestError("bid_request: must be a JSON object")
    imps = bid_request.get("imp")
    if type(imps) is not list or not 0 < len(imps) <= MOST_IMPS:
        raise RequestError(f"bid_request.imp: must be a list of 1 to {MOST_IMPS:,} impressions")
    return bid_request


def _own_floor(imp: Json, at: int) -> float | None:
    if type(imp) is not dict:
        raise RequestError(f"bid_request.imp[{at}]: must be a JSON object")
    stated = imp.get("bidfloor")
    if stated is None or stated == "":
        return None
    try:
        floor = float(stated)
    except (TypeError, ValueError):
        floor = math.nan
    if type(stated) is bool or not 0 <= floor < math.inf:
        raise RequestError(f"bid_request.imp[{at}].bidfloor: must be a number of zero or more")
    return floor


def _currency(imp: Json, at: int) -> str:
    currency = imp.get("bidfloorcur") or "USD"
    if type(currency) is not str:
        raise RequestError(f"bid_request.imp[{at}].bidfloorcur: must be a code such as USD")
    return currency.strip().upper()
