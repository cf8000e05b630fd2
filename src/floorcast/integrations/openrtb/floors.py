"""Answers an OpenRTB bid request by way of the native call."""

import math
from collections.abc import Callable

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
from floorcast.integrations.openrtb.decoding import decode_bid_request
from floorcast.integrations.openrtb.prebid_floors import floor_minimum, floors_part
from floorcast.protos import floors_pb2 as pb
from floorcast.protos._openrtb import (
    OpenRtbRequest,
    write_impression,
    write_openrtb_response,
    write_unpriced_floor,
    write_visit,
)
from floorcast.settings import Settings

MOST_IMPS = 1000
AUCTIONS = {"1": pb.AUCTION_FIRST_PRICE, "2": pb.AUCTION_SECOND_PRICE}
WIRE_NUMBERS = {auction.value: auction.wire_number for auction in Auction}


class OpenRtbTranslation:
    """A serialised GetOpenRtbFloorsRequest as native `requests`, one for each currency with a rate.

    Raises RequestError. Call `warm_up` once beforehand, or the first request waits for it.
    """

    __slots__ = ("_currencies", "_floors", "_id", "_impressions", "_places", "requests")

    def __init__(self, message: bytes, settings: Settings) -> None:
        call, openrtb = OpenRtbRequest(message), settings.openrtb
        bid_request = decode_bid_request(call.bid_request, tuple(openrtb.fields.values()))
        imps = bid_request.get("imp")
        if type(imps) is not list or not 0 < len(imps) <= MOST_IMPS:
            raise RequestError(f"bid_request.imp: must be a list of 1 to {MOST_IMPS:,} impressions")
        referrer = text(part(bid_request, "site").get("ref"))
        visit = write_visit(read_user(bid_request), read_page(bid_request, openrtb), referrer)
        # Every impression gets a copy.
        if len(visit) * len(imps) > (limit := settings.serve.max_message_bytes):
            raise RequestError(
                f"bid_request: its user and page take {len(visit):,} bytes, which for "
                f"{len(imps):,} impressions is more than the limit of {limit} bytes"
            )

        # Every currency gets a copy.
        self._id = text(bid_request.get("id"))
        if len(self._id) > (limit := settings.serve.max_field_bytes):
            raise RequestError(f"bid_request.id: is longer than the limit of {limit} bytes")

        self._impressions: list[bytes] = []
        self._currencies: list[str] = []
        self._floors = [b""] * len(imps)
        self._places: dict[str, list[int]] = {}
        prebid_floors = floors_part(bid_request)
        for at, imp in enumerate(imps):
            floor, currency, name = _own_floor(imp, at), _currency(imp, at), text(imp.get("id"))
            minimum = floor_minimum(imp, prebid_floors, currency, settings)
            floor = max(floor or 0.0, minimum) if minimum else floor
            self._impressions.append(write_impression(visit, name, read_placement(imp), floor))
            self._currencies.append(currency)
            if minimum is not None and (
                currency == settings.currency or currency in settings.rates
            ):
                self._places.setdefault(currency, []).append(at)
            else:
                self._floors[at] = write_unpriced_floor(name, floor or 0)

        stated = call.auction or AUCTIONS.get(text(bid_request.get("at")).removesuffix(".0"))
        auction = stated or WIRE_NUMBERS[openrtb.auction]
        self.requests = [
            call.native(self._id, auction, currency, [self._impressions[at] for at in places])
            for currency, places in self._places.items()
        ]

    def response(self, responses: list[bytes]) -> bytes:
        """The serialised GetOpenRtbFloorsResponse, from the response to each of `requests`."""
        answers = list(zip(responses, self._places.values(), strict=True))
        return write_openrtb_response(
            self._id, self._floors, self._currencies, self._impressions, answers
        )


def answer_openrtb(
    answer: Callable[[bytes], bytes], settings: Settings, request: pb.GetOpenRtbFloorsRequest
) -> pb.GetOpenRtbFloorsResponse:
    """A floor for each `imp`, in its own currency. Raises RequestError.

    `answer` takes a serialised GetFloorsRequest and returns a serialised GetFloorsResponse.
    """
    translation = OpenRtbTranslation(request.SerializeToString(), settings)
    responses = [answer(native) for native in translation.requests]
    return pb.GetOpenRtbFloorsResponse.FromString(translation.response(responses))


def warm_up() -> None:
    """Load the user-agent parser and the table of regions now, so that no request waits."""
    read_user({"device": {"ua": "Mozilla/5.0", "geo": {"country": "us", "region": "nj"}}})


def _own_floor(imp: Json, at: int) -> float | None:
    if type(imp) is not dict:
        raise RequestError(f"bid_request.imp[{at}]: must be a JSON object")
    stated = imp.get("bidfloor")
    if stated is None or stated == "":
        return None
    try:
        floor = float(stated)
    except (TypeError, ValueError, OverflowError):
        floor = math.nan
    if type(stated) is bool or not 0 <= floor < math.inf:
        raise RequestError(f"bid_request.imp[{at}].bidfloor: must be a number of zero or more")
    return floor


def _currency(imp: Json, at: int) -> str:
    currency = imp.get("bidfloorcur") or "USD"
    if type(currency) is not str:
        raise RequestError(f"bid_request.imp[{at}].bidfloorcur: must be a code such as USD")
    return currency.strip().upper()
