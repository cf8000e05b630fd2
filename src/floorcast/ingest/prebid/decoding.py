"""Takes a block of events apart into auctions, rows and bids, and sets junk aside.

This is where an import spends its time. It may run in a worker, so it uses only plain Python.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec

from floorcast.auction import MOST_BIDDERS, WELL_BELOW
from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.event import (
    ABSENT,
    FLOOR_NOT_MET,
    Bid,
    BidderRequest,
    BidFloor,
    BidRequest,
    Event,
    JunkError,
    ServerAdUnit,
)
from floorcast.ingest.prebid.floors_source import read_source
from floorcast.ingest.prebid.inferred_floors import Sighting
from floorcast.ingest.prebid.memo import Memo
from floorcast.ingest.prebid.prices import NoRateError, Prices
from floorcast.ingest.prebid.units import UnitReader, bidder_name
from floorcast.ingest.prebid.visit import RuleValues, VisitReader
from floorcast.logs.blocks import LONGEST_LINE
from floorcast.openrtb.bid_request import Json, text
from floorcast.openrtb.spellings import scrubbed_if_url
from floorcast.settings import Settings

OTHER_EVENTS = "events other than auctionEnd"
# Stands for the bidder of a bid that names none.
NAMELESS = "unknown"
NO_BID_FLOOR = BidFloor()
# In milliseconds. Prebid.js came out in 2015, and the readers of logs take no time after 2100.
EARLIEST, LATEST = 1_420_070_400_000, 4_102_444_800_000
# A real row holds a few kilobytes of text, and each of an event's rows repeats most of it.
LONGEST_TEXT = 2**16
# This many lines of junk are shown, which is enough to see what kind it is.
EXAMPLES = 5

_decode = msgspec.json.Decoder(Event).decode
_decode_layout = msgspec.json.Decoder(
    tuple[RuleValues, msgspec.Raw, dict[str, Json | None] | None, list[list[BidRequest]]]
).decode
_decode_server_units = msgspec.json.Decoder(list[ServerAdUnit] | None).decode
_encode = msgspec.json.Encoder().encode


@dataclass
class EventCounts:
    """What sound events show of each other, summed over a block or over all blocks."""

    # By host, how many rows were sold, and how many of those well below their floor.
    sales: Counter[str] = field(default_factory=Counter)
    sales_below: Counter[str] = field(default_factory=Counter)
    # How often each ad unit's stored request was answered by each bidder.
    stored_answers: Counter[tuple[str, str]] = field(default_factory=Counter)
    sightings: Counter[Sighting] = field(default_factory=Counter)

    def add(self, other: EventCounts) -> None:
        for name, counts in vars(other).items():
            getattr(self, name).update(counts)


@dataclass
class Decoded:
    """A block's events. Its lines and rows are numbered from 0."""

    # The count of its ad units, the time, the id and VISIT_COLUMNS, of one auction after another.
    auctions: list[Any] = field(default_factory=list)
    # Each row's case, as JSON.
    cases: list[bytes] = field(default_factory=list)
    # The row, the bidder, the price and the floor that rejected it, of one bid after another.
    bids: list[Any] = field(default_factory=list)
    counts: EventCounts = field(default_factory=EventCounts)
    lines: int = 0
    blank_lines: int = 0
    sound_events: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    # How many lines were junk, and the number and the fault of the first few.
    junk: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)
    # By currency, how many lines were junk for want of its rate, and the first of them.
    no_rate: Counter[str] = field(default_factory=Counter)
    first_no_rate: dict[str, int] = field(default_factory=dict)


class Row(msgspec.Struct):
    """What reading a bid needs to know of its ad unit."""

    # Its place among the auction's rows.
    position: int
    code: str
    # The names of those that were asked, which are empty for a stored request.
    bidders: frozenset[str]
    bidfloor: float
    # Its Slot as JSON, if its floors have to be inferred.
    slot: bytes | None


# An auction's rows, by the code of their ad unit.
Rows = dict[str | int, Row]


class BlockDecoder:
    def __init__(self, settings: Settings) -> None:
        self._prices = Prices(settings.all_rates())
        self._visits, self._units = VisitReader(settings.openrtb), UnitReader(self._prices)
        self._layouts = Memo(self._read_layout)

    def __call__(self, lines: Iterable[bytes]) -> Decoded:
        found, number = Decoded(), -1
        for number, line in enumerate(lines):
            try:
                self._add(line, found)
            except (ValueError, RecursionError) as fault:
                self._set_aside(number, line, fault, found)
        found.lines = number + 1
        return found

    def _set_aside(self, number: int, line: bytes, fault: Exception, found: Decoded) -> None:
        if line.isspace():
            found.blank_lines += 1
            return
        why = str(fault)
        if isinstance(fault, NoRateError):
            found.no_rate[why] += 1
            found.first_no_rate.setdefault(why, number)
            why = f"{why!r} has no rate"
        elif not isinstance(fault, JunkError):
            # The decoder refused it, but it may be a sound event of another kind.
            try:
                kind = msgspec.json.decode(line, type=Json).get("eventType", "auctionEnd")
            except ValueError, RecursionError:
                if line.startswith(b"{") and not line.endswith(b"\n"):
                    found.left_out["an unfinished last line"] += 1
                    return
                kind, why = "auctionEnd", "the line is not one JSON object"
            if kind != "auctionEnd":
                found.left_out[OTHER_EVENTS] += 1
                return
        found.junk += 1
        if len(found.examples) < EXAMPLES:
            found.examples.append((number, why))

    def _add(self, line: bytes, found: Decoded) -> None:
        """It raises any error before it changes `found`, so that junk leaves no trace."""
        if len(line) > LONGEST_LINE:
            raise JunkError("the line is over 16 MB long")
        if (event := _decode(line)).event_type != "auctionEnd":
            found.left_out[OTHER_EVENTS] += 1
            return
        event = event.args or event
        if (requests := event.bidder_requests) is None or event.bids_received is None:
            key = "bidderRequests" if requests is None else "bidsReceived"
            raise JunkError(f"not an auctionEnd event: it has no list {key}")
        time = _time(event.timestamp)
        visit, rule_values = self._visits.read(requests[0] if requests else BidderRequest())
        cases, rows = self._layouts[_layout_of(event, requests, rule_values)]
        if not (cases and requests):
            found.left_out["auctions that asked no bidder"] += 1
            return
        if len(line) > LONGEST_TEXT:
            _checked_length(_encode((event.auction_id, visit)))
        if event.bids_received or event.bids_rejected:
            self._add_bids(event, rows, rule_values[0], found)
        found.auctions += (len(cases), time, text(event.auction_id), *visit)
        found.cases += cases
        found.sound_events += 1

    def _read_layout(self, parts: bytes) -> tuple[list[bytes], Rows]:
        """Each ad unit's case and its Row. A page's auctions mostly share these."""
        visit, floor_data, fields_by_code, lists = _decode_layout(parts)
        units, floor_data_of_requests = self._units.read(chain.from_iterable(lists))
        source = read_source(floor_data_of_requests if floor_data == ABSENT else bytes(floor_data))
        cases, rows = list[bytes](), Rows()
        for code, unit in units.items():
            own = (fields_by_code or {}).get(str(code)) or {}
            fields = {name: scrubbed_if_url(text(value)) for name, value in own.items()}
            is_unstated = source.applied and unit.floors is None
            slot = _encode((source, visit.host, unit.offer)) if is_unstated else None
            bidders = frozenset([each.bidder for each in unit.asked])
            rows[code] = Row(len(cases), unit.offer.code, bidders, unit.bidfloor, slot)
            cases.append(_checked_length(_encode(Case(source, visit, unit, fields))))
        return cases, rows

    def _add_bids(self, event: Event, rows: Rows, host: str, found: Decoded) -> None:
        first_row, convert = len(found.cases), self._prices.convert
        cells: list[Any] = []
        stored, sightings = [], []
        # By row, the best accepted price and its floor.
        winners: dict[int, tuple[float, float]] = {}
        low = [bid for bid in event.bids_rejected or () if bid.rejection_reason == FLOOR_NOT_MET]
        for bid in (*(event.bids_received or ()), *low):
            # A deal is not held to the floor.
            if bid.deal_id or bid.cpm is None or not (row := rows.get(bid.ad_unit_code)):
                continue
            # Before Prebid.js 8, a rejected bid was received, with a `cpm` of 0.
            rejected = bid.rejection_reason is not None or bid.status == "bidRejected"
            data, floor = bid.floor_data or NO_BID_FLOOR, 0.0
            if data.floor_value is not None:
                floor = convert(data.floor_value, data.floor_currency, "floorValue")
            if rejected and data.cpm_after_adjustments is not None:
                # A rejected bid's own `cpm` never had the publisher's adjustments made to it.
                adjusted = data.cpm_after_adjustments
                price = convert(adjusted, data.floor_currency, "cpmAfterAdjustments")
            else:
                price = convert(bid.cpm, bid.currency, "cpm")
            if not price:
                continue
            if not (bidder := bid.bidder_code) or bidder not in row.bidders:
                bidder = _bidder_of(bid, row)
                if bidder not in row.bidders and "" in row.bidders and bidder != NAMELESS:
                    stored.append((row.code, bidder))
            number = first_row + row.position
            cells += (number, bidder, price, floor if rejected else None)
            if not rejected and (number not in winners or price > winners[number][0]):
                winners[number] = price, floor or row.bidfloor
            if row.slot:
                fields = None if data.matched_fields is None else tuple(data.matched_fields)
                sightings.append((row.slot, bid.media_type, bid.width, bid.height, floor, fields))
        if len(cells) > MOST_BIDDERS and (bidders := len(set(cells[1::4]))) > MOST_BIDDERS:
            raise JunkError(f"the auction has bids from {bidders:,} bidders")
        # Nothing from here on can fail.
        found.bids += cells
        if stored:
            found.counts.stored_answers.update(stored)
        if sightings:
            found.counts.sightings.update(sightings)
        for price, floor in winners.values():
            if price < WELL_BELOW * floor:
                found.counts.sales_below[host] += 1
        found.counts.sales[host] += len(winners)


def _layout_of(event: Event, requests: list[BidderRequest], rule_values: tuple[str, ...]) -> bytes:
    """All of an event that its cases follow from, as JSON."""
    floor_data, lists = event.floor_data, [event.bid_requests]
    if event.bid_requests is ABSENT:
        # Prebid.js shuffles its bidders for every auction.
        lists = list(map(msgspec.Raw, sorted([_encode(each.bids) for each in requests])))
        # A stored request has its `floorData` only in the ad units that go to the server.
        for request in requests:
            copy = request.ad_units_s2_s_copy
            if copy is not ABSENT and all(each.floor_data == ABSENT for each in request.bids):
                for unit in _decode_server_units(copy) or ():
                    if floor_data == ABSENT and unit.s2s_bid:
                        floor_data = unit.s2s_bid.floor_data
    return _encode((rule_values, floor_data, event.page_fields, lists))


def _checked_length(texts: bytes) -> bytes:
    if len(texts) > LONGEST_TEXT:
        raise JunkError(f"a row would hold {len(texts):,} bytes of text")
    return texts


def _time(timestamp: Any) -> int:
    try:
        if EARLIEST <= (time := int(float(timestamp))) <= LATEST:
            return time
    except TypeError, ValueError, OverflowError:
        pass
    raise JunkError(f"timestamp cannot be {timestamp!r:.60}")


def _bidder_of(bid: Bid, row: Row) -> str:
    """An adapter may bid under the name of a seat, and a stored request under any name."""
    seat, adapter = bidder_name(bid.bidder_code or bid.bidder), bidder_name(bid.adapter_code)
    for name in (seat, adapter):
        if name and name in row.bidders:
            return name
    only_bidder = min(row.bidders) if len(row.bidders) == 1 else ""
    return only_bidder or seat or NAMELESS
