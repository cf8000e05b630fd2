import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Auction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    AUCTION_UNSPECIFIED: _ClassVar[Auction]
    AUCTION_FIRST_PRICE: _ClassVar[Auction]
    AUCTION_SECOND_PRICE: _ClassVar[Auction]

class Objective(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OBJECTIVE_UNSPECIFIED: _ClassVar[Objective]
    OBJECTIVE_RISK: _ClassVar[Objective]
    OBJECTIVE_REVENUE: _ClassVar[Objective]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    REASON_RISK: _ClassVar[Reason]
    REASON_REVENUE: _ClassVar[Reason]
    REASON_RISK_UNREACHABLE: _ClassVar[Reason]
    REASON_NO_MODEL: _ClassVar[Reason]
    REASON_NO_EVIDENCE: _ClassVar[Reason]
    REASON_UNFAMILIAR: _ClassVar[Reason]
    REASON_OFF: _ClassVar[Reason]
    REASON_PAUSED: _ClassVar[Reason]
    REASON_SHADOW: _ClassVar[Reason]
    REASON_CONTROL: _ClassVar[Reason]
    REASON_EXPLORE: _ClassVar[Reason]
    REASON_REQUEST_MINIMUM: _ClassVar[Reason]
    REASON_HEADER_BID: _ClassVar[Reason]
    REASON_MINIMUM: _ClassVar[Reason]
    REASON_MAXIMUM: _ClassVar[Reason]
    REASON_LARGEST_STEP: _ClassVar[Reason]
    REASON_SUPPORTED_RANGE: _ClassVar[Reason]
    REASON_NO_RATE: _ClassVar[Reason]
    REASON_HELD_OUT: _ClassVar[Reason]
    REASON_SETTLED: _ClassVar[Reason]
AUCTION_UNSPECIFIED: Auction
AUCTION_FIRST_PRICE: Auction
AUCTION_SECOND_PRICE: Auction
OBJECTIVE_UNSPECIFIED: Objective
OBJECTIVE_RISK: Objective
OBJECTIVE_REVENUE: Objective
REASON_UNSPECIFIED: Reason
REASON_RISK: Reason
REASON_REVENUE: Reason
REASON_RISK_UNREACHABLE: Reason
REASON_NO_MODEL: Reason
REASON_NO_EVIDENCE: Reason
REASON_UNFAMILIAR: Reason
REASON_OFF: Reason
REASON_PAUSED: Reason
REASON_SHADOW: Reason
REASON_CONTROL: Reason
REASON_EXPLORE: Reason
REASON_REQUEST_MINIMUM: Reason
REASON_HEADER_BID: Reason
REASON_MINIMUM: Reason
REASON_MAXIMUM: Reason
REASON_LARGEST_STEP: Reason
REASON_SUPPORTED_RANGE: Reason
REASON_NO_RATE: Reason
REASON_HELD_OUT: Reason
REASON_SETTLED: Reason

class User(_message.Message):
    __slots__ = ("id", "country", "region", "os", "browser", "device", "bandwidth", "limit_tracking")
    ID_FIELD_NUMBER: _ClassVar[int]
    COUNTRY_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    OS_FIELD_NUMBER: _ClassVar[int]
    BROWSER_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    BANDWIDTH_FIELD_NUMBER: _ClassVar[int]
    LIMIT_TRACKING_FIELD_NUMBER: _ClassVar[int]
    id: str
    country: str
    region: str
    os: str
    browser: str
    device: str
    bandwidth: str
    limit_tracking: bool
    def __init__(self, id: _Optional[str] = ..., country: _Optional[str] = ..., region: _Optional[str] = ..., os: _Optional[str] = ..., browser: _Optional[str] = ..., device: _Optional[str] = ..., bandwidth: _Optional[str] = ..., limit_tracking: _Optional[bool] = ...) -> None: ...

class Page(_message.Message):
    __slots__ = ("url", "domain", "channel", "section", "trending", "publisher_id")
    URL_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    SECTION_FIELD_NUMBER: _ClassVar[int]
    TRENDING_FIELD_NUMBER: _ClassVar[int]
    PUBLISHER_ID_FIELD_NUMBER: _ClassVar[int]
    url: str
    domain: str
    channel: str
    section: str
    trending: str
    publisher_id: str
    def __init__(self, url: _Optional[str] = ..., domain: _Optional[str] = ..., channel: _Optional[str] = ..., section: _Optional[str] = ..., trending: _Optional[str] = ..., publisher_id: _Optional[str] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ("id", "size", "position", "media_type")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    MEDIA_TYPE_FIELD_NUMBER: _ClassVar[int]
    id: str
    size: str
    position: str
    media_type: str
    def __init__(self, id: _Optional[str] = ..., size: _Optional[str] = ..., position: _Optional[str] = ..., media_type: _Optional[str] = ...) -> None: ...

class Context(_message.Message):
    __slots__ = ("referrer", "timestamp")
    REFERRER_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    referrer: str
    timestamp: _timestamp_pb2.Timestamp
    def __init__(self, referrer: _Optional[str] = ..., timestamp: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class HeaderBid(_message.Message):
    __slots__ = ("bidder", "price")
    BIDDER_FIELD_NUMBER: _ClassVar[int]
    PRICE_FIELD_NUMBER: _ClassVar[int]
    bidder: str
    price: float
    def __init__(self, bidder: _Optional[str] = ..., price: _Optional[float] = ...) -> None: ...

class Impression(_message.Message):
    __slots__ = ("id", "user", "page", "placement", "context", "header_bids", "current_floor", "min_floor", "probe_floor", "bidders")
    ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    HEADER_BIDS_FIELD_NUMBER: _ClassVar[int]
    CURRENT_FLOOR_FIELD_NUMBER: _ClassVar[int]
    MIN_FLOOR_FIELD_NUMBER: _ClassVar[int]
    PROBE_FLOOR_FIELD_NUMBER: _ClassVar[int]
    BIDDERS_FIELD_NUMBER: _ClassVar[int]
    id: str
    user: User
    page: Page
    placement: Placement
    context: Context
    header_bids: _containers.RepeatedCompositeFieldContainer[HeaderBid]
    current_floor: float
    min_floor: float
    probe_floor: float
    bidders: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., user: _Optional[_Union[User, _Mapping]] = ..., page: _Optional[_Union[Page, _Mapping]] = ..., placement: _Optional[_Union[Placement, _Mapping]] = ..., context: _Optional[_Union[Context, _Mapping]] = ..., header_bids: _Optional[_Iterable[_Union[HeaderBid, _Mapping]]] = ..., current_floor: _Optional[float] = ..., min_floor: _Optional[float] = ..., probe_floor: _Optional[float] = ..., bidders: _Optional[_Iterable[str]] = ...) -> None: ...

class BidderFloor(_message.Message):
    __slots__ = ("bidder", "floor", "shadow_floor", "explore_centre")
    BIDDER_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FLOOR_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_CENTRE_FIELD_NUMBER: _ClassVar[int]
    bidder: str
    floor: float
    shadow_floor: float
    explore_centre: float
    def __init__(self, bidder: _Optional[str] = ..., floor: _Optional[float] = ..., shadow_floor: _Optional[float] = ..., explore_centre: _Optional[float] = ...) -> None: ...

class Floor(_message.Message):
    __slots__ = ("impression_id", "floor", "failure_rate", "expected_revenue", "reason", "arm", "floor_probability", "soft_floor", "shadow_floor", "failure_rate_at_probe", "bidder_floors", "explore_centre")
    IMPRESSION_ID_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    FAILURE_RATE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_REVENUE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ARM_FIELD_NUMBER: _ClassVar[int]
    FLOOR_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    SOFT_FLOOR_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FLOOR_FIELD_NUMBER: _ClassVar[int]
    FAILURE_RATE_AT_PROBE_FIELD_NUMBER: _ClassVar[int]
    BIDDER_FLOORS_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_CENTRE_FIELD_NUMBER: _ClassVar[int]
    impression_id: str
    floor: float
    failure_rate: float
    expected_revenue: float
    reason: Reason
    arm: str
    floor_probability: float
    soft_floor: float
    shadow_floor: float
    failure_rate_at_probe: float
    bidder_floors: _containers.RepeatedCompositeFieldContainer[BidderFloor]
    explore_centre: float
    def __init__(self, impression_id: _Optional[str] = ..., floor: _Optional[float] = ..., failure_rate: _Optional[float] = ..., expected_revenue: _Optional[float] = ..., reason: _Optional[_Union[Reason, str]] = ..., arm: _Optional[str] = ..., floor_probability: _Optional[float] = ..., soft_floor: _Optional[float] = ..., shadow_floor: _Optional[float] = ..., failure_rate_at_probe: _Optional[float] = ..., bidder_floors: _Optional[_Iterable[_Union[BidderFloor, _Mapping]]] = ..., explore_centre: _Optional[float] = ...) -> None: ...

class GetFloorsRequest(_message.Message):
    __slots__ = ("id", "auction", "risk", "currency", "impressions", "objective", "dry_run")
    ID_FIELD_NUMBER: _ClassVar[int]
    AUCTION_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    IMPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    id: str
    auction: Auction
    risk: float
    currency: str
    impressions: _containers.RepeatedCompositeFieldContainer[Impression]
    objective: Objective
    dry_run: bool
    def __init__(self, id: _Optional[str] = ..., auction: _Optional[_Union[Auction, str]] = ..., risk: _Optional[float] = ..., currency: _Optional[str] = ..., impressions: _Optional[_Iterable[_Union[Impression, _Mapping]]] = ..., objective: _Optional[_Union[Objective, str]] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class GetFloorsResponse(_message.Message):
    __slots__ = ("id", "floors", "model_version", "currency")
    ID_FIELD_NUMBER: _ClassVar[int]
    FLOORS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    id: str
    floors: _containers.RepeatedCompositeFieldContainer[Floor]
    model_version: str
    currency: str
    def __init__(self, id: _Optional[str] = ..., floors: _Optional[_Iterable[_Union[Floor, _Mapping]]] = ..., model_version: _Optional[str] = ..., currency: _Optional[str] = ...) -> None: ...

class StreamFloorsRequest(_message.Message):
    __slots__ = ("id", "auction", "risk", "currency", "impressions", "objective", "dry_run")
    ID_FIELD_NUMBER: _ClassVar[int]
    AUCTION_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    IMPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    id: str
    auction: Auction
    risk: float
    currency: str
    impressions: _containers.RepeatedCompositeFieldContainer[Impression]
    objective: Objective
    dry_run: bool
    def __init__(self, id: _Optional[str] = ..., auction: _Optional[_Union[Auction, str]] = ..., risk: _Optional[float] = ..., currency: _Optional[str] = ..., impressions: _Optional[_Iterable[_Union[Impression, _Mapping]]] = ..., objective: _Optional[_Union[Objective, str]] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class StreamFloorsResponse(_message.Message):
    __slots__ = ("id", "floors", "model_version", "currency", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    FLOORS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    floors: _containers.RepeatedCompositeFieldContainer[Floor]
    model_version: str
    currency: str
    error: Error
    def __init__(self, id: _Optional[str] = ..., floors: _Optional[_Iterable[_Union[Floor, _Mapping]]] = ..., model_version: _Optional[str] = ..., currency: _Optional[str] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class GetOpenRtbFloorsRequest(_message.Message):
    __slots__ = ("bid_request", "auction", "risk", "objective", "dry_run")
    BID_REQUEST_FIELD_NUMBER: _ClassVar[int]
    AUCTION_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    bid_request: str
    auction: Auction
    risk: float
    objective: Objective
    dry_run: bool
    def __init__(self, bid_request: _Optional[str] = ..., auction: _Optional[_Union[Auction, str]] = ..., risk: _Optional[float] = ..., objective: _Optional[_Union[Objective, str]] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class GetOpenRtbFloorsResponse(_message.Message):
    __slots__ = ("id", "floors", "model_version", "currencies", "impressions")
    ID_FIELD_NUMBER: _ClassVar[int]
    FLOORS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CURRENCIES_FIELD_NUMBER: _ClassVar[int]
    IMPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    id: str
    floors: _containers.RepeatedCompositeFieldContainer[Floor]
    model_version: str
    currencies: _containers.RepeatedScalarFieldContainer[str]
    impressions: _containers.RepeatedCompositeFieldContainer[Impression]
    def __init__(self, id: _Optional[str] = ..., floors: _Optional[_Iterable[_Union[Floor, _Mapping]]] = ..., model_version: _Optional[str] = ..., currencies: _Optional[_Iterable[str]] = ..., impressions: _Optional[_Iterable[_Union[Impression, _Mapping]]] = ...) -> None: ...

class Bid(_message.Message):
    __slots__ = ("bidder", "floor", "price", "explore_centre")
    BIDDER_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    PRICE_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_CENTRE_FIELD_NUMBER: _ClassVar[int]
    bidder: str
    floor: float
    price: float
    explore_centre: float
    def __init__(self, bidder: _Optional[str] = ..., floor: _Optional[float] = ..., price: _Optional[float] = ..., explore_centre: _Optional[float] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("impression", "floor", "sold", "price", "request_id", "arm", "model_version", "floor_probability", "soft_floor", "top_bid", "second_bid", "bids", "explore_centre")
    IMPRESSION_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    SOLD_FIELD_NUMBER: _ClassVar[int]
    PRICE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ARM_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    FLOOR_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    SOFT_FLOOR_FIELD_NUMBER: _ClassVar[int]
    TOP_BID_FIELD_NUMBER: _ClassVar[int]
    SECOND_BID_FIELD_NUMBER: _ClassVar[int]
    BIDS_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_CENTRE_FIELD_NUMBER: _ClassVar[int]
    impression: Impression
    floor: float
    sold: bool
    price: float
    request_id: str
    arm: str
    model_version: str
    floor_probability: float
    soft_floor: float
    top_bid: float
    second_bid: float
    bids: _containers.RepeatedCompositeFieldContainer[Bid]
    explore_centre: float
    def __init__(self, impression: _Optional[_Union[Impression, _Mapping]] = ..., floor: _Optional[float] = ..., sold: _Optional[bool] = ..., price: _Optional[float] = ..., request_id: _Optional[str] = ..., arm: _Optional[str] = ..., model_version: _Optional[str] = ..., floor_probability: _Optional[float] = ..., soft_floor: _Optional[float] = ..., top_bid: _Optional[float] = ..., second_bid: _Optional[float] = ..., bids: _Optional[_Iterable[_Union[Bid, _Mapping]]] = ..., explore_centre: _Optional[float] = ...) -> None: ...

class ReportOutcomesRequest(_message.Message):
    __slots__ = ("auction", "currency", "outcomes")
    AUCTION_FIELD_NUMBER: _ClassVar[int]
    CURRENCY_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    auction: Auction
    currency: str
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcome]
    def __init__(self, auction: _Optional[_Union[Auction, str]] = ..., currency: _Optional[str] = ..., outcomes: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ...) -> None: ...

class ReportOutcomesResponse(_message.Message):
    __slots__ = ("accepted", "duplicates")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    duplicates: int
    def __init__(self, accepted: _Optional[int] = ..., duplicates: _Optional[int] = ...) -> None: ...
