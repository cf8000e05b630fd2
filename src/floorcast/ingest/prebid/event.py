"""The parts of an event that the import reads. The decoder skips all others.

An event is Prebid.js's `auctionEnd`, or the short form of it that the page's script sends. Parts
that repeat from one event to the next stay `Raw`, so that their bytes can be looked up in a cache.
"""

from typing import Any

from msgspec import Raw, Struct

FLOOR_NOT_MET = "Bid does not meet price floor"
ABSENT = Raw(b"null")
Scalar = str | int | float | bool | None


class BrokenEventError(Exception):
    """Says what is wrong with an event."""


class Part(Struct, rename="camel", gc=False):
    pass


# The parts of an `ortb2Imp` are frozen, so that it can be the key of a cache.
class AdServer(Struct, gc=False, frozen=True):
    name: Scalar = None
    adslot: Scalar = None


class ImpData(Struct, gc=False, frozen=True):
    adserver: AdServer | None = None
    pbadslot: Scalar = None


class StoredRequest(Struct, gc=False, frozen=True):
    id: Scalar = None


class ImpPrebid(Struct, gc=False, frozen=True):
    storedrequest: StoredRequest | None = None


class ImpExt(Struct, gc=False, frozen=True):
    gpid: Scalar = None
    data: ImpData | None = None
    prebid: ImpPrebid | None = None


class Imp(Struct, gc=False, frozen=True):
    tagid: Scalar = None
    bidfloor: Scalar = None
    bidfloorcur: Scalar = None
    ext: ImpExt | None = None


class BidRequest(Part):
    """One bidder, asked about one ad unit. A server's stored request names no bidder."""

    bidder: str | None = None
    ad_unit_code: str | int = ""
    ortb2_imp: Imp | None = None
    media_types: Raw = ABSENT
    floor_data: Raw = ABSENT
    # From the page's script: a list of [media type, size, floor, currency].
    format_floors: Raw = ABSENT


class ServerAdUnit(Part, rename={"s2s_bid": "s2sBid"}):
    s2s_bid: BidRequest | None = None


class BidderRequest(Part):
    bids: list[BidRequest] = []
    ortb2: Raw = ABSENT
    referer_info: Raw = ABSENT
    gdpr_consent: Raw = ABSENT
    ad_units_s2_s_copy: Raw = ABSENT


class BidFloor(Part):
    floor_value: Scalar = None
    floor_currency: Scalar = None
    cpm_after_adjustments: Scalar = None
    matched_fields: Raw = ABSENT


class Bid(Part):
    ad_unit_code: str | int = ""
    bidder: str | None = None
    bidder_code: str | None = None
    adapter_code: str | None = None
    cpm: Scalar = None
    currency: Scalar = None
    deal_id: Any = None
    media_type: Scalar = None
    width: Scalar = None
    height: Scalar = None
    status: Scalar = None
    rejection_reason: Scalar = None
    floor_data: BidFloor | None = None


class AskedFloor(Part):
    floor: Scalar = None
    currency: Scalar = None


class Event(Part):
    event_type: Scalar = "auctionEnd"
    # An analytics adapter's wrapping.
    args: Raw = ABSENT
    auction_id: Scalar = None
    timestamp: Scalar = None
    bidder_requests: list[BidderRequest] | None = None
    bids_received: list[Bid] | None = None
    bids_rejected: list[Bid] | None = None
    # From the page's script.
    floor_data: Raw = ABSENT
    page_fields: Raw = ABSENT
    # A list of BidRequest, in place of those in `bidder_requests`.
    bid_requests: Raw = ABSENT
    # From the script of version 0.1: what one bidder's getFloor() gave for each ad unit.
    floors: dict[str, AskedFloor | None] | None = None
