"""What an auction's bid requests say of each of its ad units."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from floorcast.auction import MOST_BIDDERS
from floorcast.ingest.prebid.event import BidRequest, JunkError
from floorcast.ingest.prebid.floors_source import is_told_its_floor
from floorcast.ingest.prebid.memo import Memo
from floorcast.ingest.prebid.offers import Format, Offer, read_offer
from floorcast.ingest.prebid.prices import Prices

# The longest pages auction a few dozen at once. Without a limit, one line could outweigh a day.
MOST_AD_UNITS = 200
# Real bidders have short names, and that of a stored request's goes into all its ad unit's rows.
LONGEST_NAME = 200
# One for each of an offer's formats. None is unknown.
FormatFloors = tuple[float | None, ...]

_decode = msgspec.json.Decoder(list[BidRequest]).decode


class Asked(NamedTuple):
    # Empty for a server's stored request.
    bidder: str
    # Its lowest floor while the rules apply. None if the event does not state it.
    floor: float | None
    # `ortb2Imp.bidfloor`, which stands wherever no rule sets a floor.
    bidfloor: float


class Unit(NamedTuple):
    offer: Offer
    asked: tuple[Asked, ...]
    # Each format's lowest floor for any bidder, if they are stated, and whether some had higher.
    floors: FormatFloors | None
    by_bidder: bool
    bidfloor: float


def bidder_name(spelled: str | None) -> str:
    """As the log has it."""
    if spelled and len(spelled) > LONGEST_NAME:
        raise JunkError(f"a bidder cannot be named {spelled!r:.60}")
    return spelled.strip().lower() if spelled else ""


class UnitReader:
    def __init__(self, prices: Prices) -> None:
        self._prices, self._units, self._offers = prices, Memo(self._read_unit), Memo(read_offer)

    def read(self, requests: Iterable[BidRequest]) -> tuple[dict[str | int, Unit], bytes]:
        """The ad units by their codes, and the requests' `floorData`."""
        by_code: dict[str | int, list[BidRequest]] = defaultdict(list)
        for request in requests:
            by_code[request.ad_unit_code].append(request)
        if len(by_code) > MOST_AD_UNITS:
            raise JunkError(f"the auction has {len(by_code):,} ad units")
        units = {code: self._units[msgspec.json.encode(own)] for code, own in by_code.items()}
        found = (bytes(each.floor_data) for own in by_code.values() for each in own)
        return units, next((each for each in found if each != b"null"), b"null")

    def _read_unit(self, source: bytes) -> Unit:
        requests = _decode(source)
        offered = str(requests[0].ad_unit_code), [(r.media_types, r.ortb2_imp) for r in requests]
        offer = self._offers[msgspec.json.encode(offered)]
        asked, tables = zip(*map(self._read_request, requests), strict=True)
        if (bidders := len({each.bidder for each in asked})) > MOST_BIDDERS:
            raise JunkError(f"an ad unit has {bidders:,} bidders")
        stated = [[table[each] for table in tables if each in table] for each in offer.formats]
        return Unit(
            offer,
            tuple(dict.fromkeys(asked)),
            tuple([min(floors, default=None) for floors in stated]) if any(stated) else None,
            any(len(set(floors)) > 1 for floors in stated),
            min([each.bidfloor for each in asked]),
        )

    def _read_request(self, request: BidRequest) -> tuple[Asked, dict[Format, float]]:
        floors = {
            (media_type, size): self._prices.floor(floor, currency, "floor")
            for media_type, size, floor, currency in request.format_floors or ()
        }
        imp = request.ortb2_imp
        bidfloor = self._prices.floor(imp.bidfloor, imp.bidfloorcur, "bidfloor") if imp else 0.0
        told = (min(floors.values()) or bidfloor) if floors else None
        if not is_told_its_floor(bytes(request.floor_data)):
            told = bidfloor
        return Asked(bidder_name(request.bidder), told, bidfloor), floors
