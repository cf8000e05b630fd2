"""The parts of an event that the import reads. The decoder skips all others.

An event is Prebid.js's whole `auctionEnd`, or the short form of it that the page's script sends.
Parts that repeat from one event to the next stay `Raw`, so that their bytes can be looked up.
"""

from typing import Any

from msgspec import Raw, Struct

FLOOR_NOT_MET = "Bid does not meet price floor"
ABSENT = Raw(b"null")
# Adapters and collectors write numbers as text, and text as numbers.
Number = str | int | float | None
Scalar = Number | bool


class JunkError(ValueError):
    """Says why an event cannot be used. msgspec's own errors are ValueErrors too."""


class Part(Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class AdServer(Part):
    adslot: Scalar = None


class ImpData(Part):
    adserver: AdServer | None = None
    pbadslot: Scalar = None


class StoredRequestId(Part):
    id: Scalar = None


class ImpPrebid(Part):
    storedrequest: StoredRequestId | None = None


class ImpExt(Part):
    gpid: Scalar = None
    data: ImpData | None = None
    prebid: ImpPrebid | None = None


class Imp(Part):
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
    # From the page's script: each format's media type, size, floor and currency.
    format_floors: list[tuple[str, str, Number, Scalar]] | None = None


class ServerAdUnit(Part, rename={"s2s_bid": "s2sBid"}):
    s2s_bid: BidRequest | None = None


class BidderRequest(Part):
    bids: list[BidRequest] = []
    ortb2: Raw = ABSENT
    referer_info: Raw = ABSENT
    gdpr_consent: Raw = ABSENT
    ad_units_s2_s_copy: Raw = ABSENT


class BidFloor(Part):
    floor_value: Number = None
    floor_currency: Scalar = None
    cpm_after_adjustments: Number = None
    matched_fields: dict[str, Raw] | None = None


class Bid(Part):
    ad_unit_code: str | int = ""
    bidder: str | None = None
    bidder_code: str | None = None
    adapter_code: str | None = None
    cpm: Number = None
    currency: Scalar = None
    deal_id: Any = None
    media_type: Scalar = None
    width: Scalar = None
    height: Scalar = None
    status: Scalar = None
    rejection_reason: Scalar = None
    floor_data: BidFloor | None = None


class Event(Part):
    # An analytics adapter wraps each event in these two.
    event_type: Scalar = "auctionEnd"
    args: Event | None = None
    auction_id: Scalar = None
    timestamp: Scalar = None
    bidder_requests: list[BidderRequest] | None = None
    bids_received: list[Bid] | None = None
    bids_rejected: list[Bid] | None = None
    # From the page's script. Its `bid_requests` stand in for those in `bidder_requests`.
    floor_data: Raw = ABSENT
    page_fields: Raw = ABSENT
    bid_requests: Raw = ABSENT
