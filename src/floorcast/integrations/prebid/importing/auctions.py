"""Takes events apart into rows and bids, and numbers the rows' cases."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from floorcast.auction import WELL_BELOW
from floorcast.integrations.openrtb.bid_request import pixels, text
from floorcast.integrations.prebid.importing.cases import Case, FormatFloors
from floorcast.integrations.prebid.importing.event import (
    ABSENT,
    FLOOR_NOT_MET,
    Bid,
    BidderRequest,
    BidRequest,
    BrokenEventError,
    Event,
    Scalar,
    ServerAdUnit,
)
from floorcast.integrations.prebid.importing.floors_source import FloorsSource, read_floor_data
from floorcast.integrations.prebid.importing.inferred_floors import ShownFloors
from floorcast.integrations.prebid.importing.offers import Format, read_offer
from floorcast.integrations.prebid.importing.prices import Converter, NoRateError, checked_number
from floorcast.integrations.prebid.importing.visit import CACHED, VISIT_COLUMNS, VisitReader
from floorcast.logs.formats.json_lines import parse_object
from floorcast.logs.schema import SCHEMA
from floorcast.logs.timestamps import EARLIEST, LATEST
from floorcast.settings import Settings

AUCTION = {"timestamp": pl.Int64, **dict.fromkeys(("request_id", *VISIT_COLUMNS), pl.String)}
ROW = {"auction": pl.UInt32, "case": pl.UInt32}
# A request has a bidder and the floor that it was told, or null for the row's. A bid has a bidder,
# a price and, if it was rejected, the floor that it missed.
REQUEST = {"row": pl.UInt32, "bidder": pl.String, "floor": pl.Float64}
BID = {"row": pl.UInt32, "bidder": pl.String, "price": pl.Float64, "missed": pl.Float64}

ReadBid = tuple[Bid, float, float, bool]


class AuctionReader:
    def __init__(self, settings: Settings) -> None:
        self._visits = VisitReader(settings.openrtb)
        self._price = Converter(settings.all_rates()).price
        self._stated = lru_cache(CACHED)(self._read_format_floors)
        self._lowest_stated = lru_cache(CACHED)(self._read_lowest_floors)
        self.cases: dict[Case, int] = {}
        self.shown = ShownFloors()
        # By ad unit code, the bidders that have answered through a server's stored request.
        self.stored_bidders: dict[str, set[str]] = defaultdict(set)
        # How many rows were sold, and how many on each host were sold well below their floor.
        self.sales, self.sales_below = 0, defaultdict[str, int](int)
        self._auctions: list[tuple[object, ...]] = []
        self._rows: list[tuple[int, int]] = []
        self._requests: list[tuple[int, str | None, float | None]] = []
        self._bids: list[tuple[int, str | None, float, float | None]] = []

    def take(self) -> pl.DataFrame:
        """The rows added since the last call, each with lists of its `requests` and `bids`."""
        auctions = _table(self._auctions, AUCTION).with_columns(
            pl.col(pl.String).replace("", None), pl.col("timestamp") * 1000
        )
        rows = _table(self._rows, ROW)
        log = auctions[rows["auction"]].with_columns(
            pl.col("timestamp").cast(SCHEMA["timestamp"]), rows["case"]
        )
        log = log.with_row_index("row")
        for name, table in (
            ("requests", _table(self._requests, REQUEST)),
            ("bids", _table(self._bids, BID)),
        ):
            lists = table.group_by("row").agg(pl.struct(pl.exclude("row")).alias(name))
            log = log.join(lists, "row", how="left", maintain_order="left")
        return log.drop("row")

    def add(self, event: Event, bidder_requests: list[BidderRequest]) -> bool:
        """False if no bidder was asked. An event that raises an error adds no row."""
        when = checked_number(event.timestamp, "timestamp", 1000 * EARLIEST, 1000 * LATEST)
        units: dict[str | int, list[BidRequest]] = defaultdict(list)
        for bidder_request in bidder_requests:
            for request in bidder_request.bids:
                units[request.ad_unit_code].append(request)
        if not units:
            return False
        marks = len(self._rows), len(self._requests), len(self._bids)
        try:
            visit, seen = self._visits.read(bidder_requests[0])
            source, bids = _source_of(event, bidder_requests), self._read_bids(event)
            for code, requests in units.items():
                offer = read_offer(
                    str(code),
                    frozenset([bytes(each.media_types) for each in requests]),
                    frozenset([each.ortb2_imp for each in requests]),
                )
                floors, by_bidder, asked = self._floors(
                    event, source, offer.code, offer.formats, requests
                )
                bidfloor = self._add_requests(source, requests)
                page_fields = bytes(event.page_fields.get(offer.code, ABSENT))
                case = Case(source, seen, offer, page_fields, floors, by_bidder, asked, bidfloor)
                number = self.cases.setdefault(case, len(self.cases))
                if code in bids:
                    self._add_bids(case, number, requests, bids[code])
                self._rows.append((len(self._auctions), number))
        except (BrokenEventError, msgspec.ValidationError):
            del self._rows[marks[0] :], self._requests[marks[1] :], self._bids[marks[2] :]
            raise
        self._auctions.append((int(when), text(event.auction_id), *visit))
        return True

    def _floors(
        self,
        event: Event,
        source: FloorsSource,
        code: str,
        formats: tuple[Format, ...],
        requests: list[BidRequest],
    ) -> tuple[FormatFloors | None, bool, float | None]:
        """A case's `floors`, `by_bidder` and `asked`."""
        if not source.applied:
            return (0.0,) * len(formats), False, None
        if requests[0].format_floors:
            stated = frozenset([bytes(each.format_floors) for each in requests])
            return *self._lowest_stated(formats, stated), None
        if not event.floors or code not in event.floors:
            return None, False, None
        asked = event.floors[code]
        try:
            floor = asked and asked.floor and self._price(asked.floor, asked.currency, "floor")
        except NoRateError:
            # That script asked in dollars, which a publisher may have no other use for.
            return None, False, None
        return None, False, float(floor or 0)

    def _read_format_floors(self, source: bytes) -> tuple[dict[Format, float], float]:
        """One bidder's floor for each format, and the lowest of them."""
        stated = msgspec.json.decode(source or b"[]", type=list[tuple[str, str, Scalar, Scalar]])
        floors = {
            (media_type, size): self._price(floor, currency, "floor") if floor else 0.0
            for media_type, size, floor, currency in stated
        }
        return floors, min(floors.values(), default=0.0)

    def _read_lowest_floors(
        self, formats: tuple[Format, ...], stated: frozenset[bytes]
    ) -> tuple[FormatFloors, bool]:
        tables = [self._stated(each)[0] for each in stated]
        floors = [min((t[each] for t in tables if each in t), default=None) for each in formats]
        if all(floor is None for floor in floors):
            return (min(self._stated(each)[1] for each in stated),) * len(formats), False
        pairs = list(zip(formats, floors, strict=True))
        return tuple(floors), any(t.get(each, low) != low for t in tables for each, low in pairs)

    def _add_requests(self, source: FloorsSource, requests: list[BidRequest]) -> float:
        """Note what each bidder was told, and return the lowest `bidfloor` among them."""
        row, bidfloors = len(self._rows), []
        for request in requests:
            imp, bidfloor = request.ortb2_imp, 0.0
            if imp and imp.bidfloor:
                bidfloor = self._price(imp.bidfloor, imp.bidfloorcur, "bidfloor")
            bidfloors.append(bidfloor)
            told: float | None = bidfloor
            data = request.floor_data
            if source.applied and (not data or read_floor_data(bytes(data))[1]):
                stated = request.format_floors
                told = (self._stated(bytes(stated))[1] or bidfloor) if stated else None
            self._requests.append((row, request.bidder, told))
        return min(bidfloors)

    def _read_bids(self, event: Event) -> dict[str | int, list[ReadBid]]:
        """Each ad unit's open-auction bids, with their price and floor and if it rejected them."""
        found: dict[str | int, list[ReadBid]] = defaultdict(list)
        low = [bid for bid in event.bids_rejected or () if bid.rejection_reason == FLOOR_NOT_MET]
        for bid in (*(event.bids_received or ()), *low):
            # A deal is not held to the floor.
            if bid.deal_id or bid.cpm is None:
                continue
            # Before Prebid.js 8, a rejected bid was received, with a `cpm` of 0.
            rejected = bid.rejection_reason is not None or bid.status == "bidRejected"
            data, floor = bid.floor_data, 0.0
            if data and data.floor_value is not None:
                floor = self._price(data.floor_value, data.floor_currency, "floorValue")
            if rejected and data and data.cpm_after_adjustments is not None:
                # A rejected bid's own `cpm` never had the publisher's adjustments made to it.
                adjusted = data.cpm_after_adjustments
                price = self._price(adjusted, data.floor_currency, "cpmAfterAdjustments")
            else:
                price = self._price(bid.cpm, bid.currency, "cpm")
            if price > 0:
                found[bid.ad_unit_code].append((bid, price, floor, rejected))
        return found

    def _add_bids(
        self, case: Case, number: int, requests: list[BidRequest], bids: list[ReadBid]
    ) -> None:
        row, asked = len(self._rows), {request.bidder for request in requests}
        best, best_floor = 0.0, 0.0
        for bid, price, floor, rejected in bids:
            bidder = bid.bidder_code or bid.bidder
            if bidder not in asked:
                # An adapter may bid under another seat's name.
                if bid.adapter_code in asked and bid.adapter_code:
                    bidder = bid.adapter_code
                elif bidder and None in asked:
                    self.stored_bidders[case.offer.code].add(bidder)
                elif len(requests) == 1:
                    bidder = requests[0].bidder
            self._bids.append((row, bidder, price, floor if rejected else None))
            if price > best and not rejected:
                best, best_floor = price, floor
            if case.floors is None:
                size = _size(bid.width, bid.height)
                self.shown.bids.add((number, text(bid.media_type), size, floor))
                if case.source not in self.shown.fields and bid.floor_data:
                    self._note_fields(case.source, bytes(bid.floor_data.matched_fields))
        if best:
            self.sales += 1
            if best < WELL_BELOW * (best_floor or case.bidfloor):
                self.sales_below[case.seen.host] += 1

    def _note_fields(self, source: FloorsSource, matched_fields: bytes) -> None:
        if matched_fields and (fields := parse_object(matched_fields)) is not None:
            self.shown.fields[source] = set(fields)


@lru_cache(maxsize=1024)
def _size(width: Scalar, height: Scalar) -> str:
    return f"{pixels(width)}x{pixels(height)}" if width and height else ""


def _source_of(event: Event, bidder_requests: list[BidderRequest]) -> FloorsSource:
    data = event.floor_data
    for bidder_request in bidder_requests:
        for request in bidder_request.bids:
            if data := data or request.floor_data:
                return read_floor_data(bytes(data))[0]
    # A stored request has its floor data only in the copy of the ad units that goes to the server.
    for bidder_request in bidder_requests:
        copy = bidder_request.ad_units_s2_s_copy
        for unit in msgspec.json.decode(copy or b"[]", type=list[ServerAdUnit] | None) or ():
            data = data or (unit.s2s_bid.floor_data if unit.s2s_bid else ABSENT)
    return read_floor_data(bytes(data))[0]


def _table(rows: list[Any], schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    """Empties `rows`."""
    table = pl.DataFrame(rows, schema=schema, orient="row")
    rows.clear()
    return table
