"""Answers an OpenRTB bid request by way of the native call."""

from floorcast.auction import Auction
from floorcast.errors import RequestError
from floorcast.openrtb.bid_request import read_user
from floorcast.openrtb.impressions import read_bid_request
from floorcast.protos import floors_pb2 as pb
from floorcast.protos._openrtb import (
    OpenRtbRequest,
    write_impression,
    write_openrtb_response,
    write_unpriced_floor,
    write_visit,
)
from floorcast.settings import Settings

AUCTIONS = {"1": pb.AUCTION_FIRST_PRICE, "2": pb.AUCTION_SECOND_PRICE}
WIRE_NUMBERS = {auction.value: auction.wire_number for auction in Auction}


class OpenRtbTranslation:
    """A serialised GetOpenRtbFloorsRequest as native `requests`, one for each currency with a rate.

    Raises RequestError. Call `warm_up` once beforehand, or the first request waits for it.
    """

    __slots__ = ("_currencies", "_floors", "_id", "_impressions", "_places", "requests")

    def __init__(self, message: bytes, settings: Settings) -> None:
        call = OpenRtbRequest(message)
        self._id, auction_type, user, page, referrer, imps = read_bid_request(
            call.bid_request, settings
        )
        visit = write_visit(user, page, referrer)
        # Every impression gets a copy.
        if len(visit) * len(imps) > (limit := settings.serve.max_message_bytes):
            raise RequestError(
                f"bid_request: its user and page take {len(visit):,} bytes, which for "
                f"{len(imps):,} impressions is more than the limit of {limit} bytes"
            )

        # Every currency gets a copy.
        if len(self._id) > (limit := settings.serve.max_field_bytes):
            raise RequestError(f"bid_request.id: is longer than the limit of {limit} bytes")

        self._impressions: list[bytes] = []
        self._currencies: list[str] = []
        self._floors = [b""] * len(imps)
        self._places: dict[str, list[int]] = {}
        for at, (name, placement, floor, currency, has_rates) in enumerate(imps):
            self._impressions.append(write_impression(visit, name, placement, floor))
            self._currencies.append(currency)
            if has_rates:
                self._places.setdefault(currency, []).append(at)
            else:
                self._floors[at] = write_unpriced_floor(name, floor or 0)

        stated = call.auction or AUCTIONS.get(auction_type)
        auction = stated or WIRE_NUMBERS[settings.openrtb.auction]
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


def warm_up() -> None:
    """Load the user-agent parser and the table of regions now, so that no request waits."""
    read_user({"device": {"ua": "Mozilla/5.0", "geo": {"country": "us", "region": "nj"}}})
