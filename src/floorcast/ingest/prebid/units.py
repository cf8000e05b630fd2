"""What an ad unit's bid requests say. They repeat, so each distinct set is read only once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from floorcast.ingest.prebid.event import BidRequest, Imp, Scalar
from floorcast.ingest.prebid.floors_source import read_floor_data
from floorcast.ingest.prebid.offers import Format, Offer, read_offer
from floorcast.ingest.prebid.prices import Price

CACHED = 100_000
# One for each of an offer's formats. None is unknown.
FormatFloors = tuple[float | None, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Request:
    # None for a server's stored request.
    bidder: str | None
    media_types: bytes
    imp: Imp | None
    floor_data: bytes
    # Empty if the event does not state them.
    floors: dict[Format, float]
    # `ortb2Imp.bidfloor`, which stands wherever no rule sets a floor.
    bidfloor: float

    def told(self, applied: bool) -> float | None:
        """The lowest floor that the bidder was given. None is the row's."""
        if not (applied and read_floor_data(self.floor_data)[1]):
            return self.bidfloor
        return (min(self.floors.values()) or self.bidfloor) if self.floors else None


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    code: str | int
    offer: Offer
    requests: frozenset[Request]
    bidders: frozenset[str | None]
    floor_data: bytes
    # Each format's lowest floor for any bidder, if they are stated, and whether some had higher.
    floors: FormatFloors | None
    by_bidder: bool
    bidfloor: float


class UnitReader:
    def __init__(self, price: Price) -> None:
        self._price, self._encode = price, msgspec.json.Encoder().encode
        self._request = lru_cache(CACHED)(self._read_request)
        self._unit = lru_cache(CACHED)(_read_unit)
        self.read_json = lru_cache(CACHED // 100)(self._read_json)

    def read(self, requests: Iterable[BidRequest]) -> list[Unit]:
        by_code: dict[str | int, list[Request]] = defaultdict(list)
        read, encode = self._request, self._encode
        for request in requests:
            by_code[request.ad_unit_code].append(read(encode(request)))
        return [self._unit(code, frozenset(own)) for code, own in by_code.items()]

    def _read_json(self, requests: bytes) -> list[Unit]:
        return self.read(msgspec.json.decode(requests, type=list[BidRequest]))

    def _read_request(self, source: bytes) -> Request:
        request = msgspec.json.decode(source, type=BidRequest)
        stated = msgspec.json.decode(
            request.format_floors, type=list[tuple[str, str, Scalar, Scalar]] | None
        )
        floors = {
            (media_type, size): self._price(floor, currency, "floor") if floor else 0.0
            for media_type, size, floor, currency in stated or ()
        }
        imp = request.ortb2_imp
        own = (
            self._price(imp.bidfloor, imp.bidfloorcur, "bidfloor") if imp and imp.bidfloor else 0.0
        )
        return Request(
            request.bidder, bytes(request.media_types), imp, bytes(request.floor_data), floors, own
        )


def _read_unit(code: str | int, requests: frozenset[Request]) -> Unit:
    offer = read_offer(
        str(code), {each.media_types for each in requests}, {each.imp for each in requests}
    )
    tables = [each.floors for each in requests if each.floors]
    lowest = {
        shown: min((table[shown] for table in tables if shown in table), default=None)
        for shown in offer.formats
    }
    known = any(floor is not None for floor in lowest.values())
    return Unit(
        code,
        offer,
        requests,
        frozenset(each.bidder for each in requests),
        # An object sorts after `null`.
        max(each.floor_data for each in requests),
        tuple(lowest.values()) if known else None,
        any(
            table.get(shown, floor) != floor for table in tables for shown, floor in lowest.items()
        ),
        min(each.bidfloor for each in requests),
    )
