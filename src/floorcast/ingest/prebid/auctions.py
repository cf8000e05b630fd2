"""Takes events apart into rows and bids, and numbers the rows' cases."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from floorcast.auction import WELL_BELOW
from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.event import (
    ABSENT,
    FLOOR_NOT_MET,
    Bid,
    BidderRequest,
    Event,
    ServerAdUnit,
)
from floorcast.ingest.prebid.floors_source import FloorsSource, read_floor_data
from floorcast.ingest.prebid.inferred_floors import ShownFloors
from floorcast.ingest.prebid.prices import NoRateError, checked_number, converter
from floorcast.ingest.prebid.units import Unit, UnitReader
from floorcast.ingest.prebid.visit import VISIT_COLUMNS, VisitReader
from floorcast.ingest.spellings.timestamps import EARLIEST, LATEST
from floorcast.logs.schema import SCHEMA
from floorcast.openrtb.bid_request import text
from floorcast.settings import Settings

AUCTION = {"timestamp": pl.Int64, **dict.fromkeys(("request_id", *VISIT_COLUMNS), pl.String)}
ROW = {"auction": pl.UInt32, "case": pl.UInt32}
# `missed` is the floor that rejected the bid, if one did.
BID = {"row": pl.UInt32, "bidder": pl.String, "price": pl.Float64, "missed": pl.Float64}

# A bid, its price, its floor, and whether that rejected it.
ReadBid = tuple[Bid, float, float, bool]


class AuctionReader:
    def __init__(self, settings: Settings) -> None:
        self._price = converter(settings.all_rates())
        self._visits, self._units = VisitReader(settings.openrtb), UnitReader(self._price)
        self.cases: list[Case] = []
        self.shown = ShownFloors()
        # By ad unit code, the bidders that have answered through a server's stored request.
        self.stored_bidders: dict[str, set[str]] = defaultdict(set)
        # How many rows were sold, and how many on each host were sold well below their floor.
        self.sales, self.sales_below = 0, Counter[str]()
        # Each case's number, by what an auction's cases share and then by the rest.
        self._numbers: dict[object, dict[object, int]] = defaultdict(dict)
        self._auctions: list[tuple[object, ...]] = []
        self._rows: list[tuple[int, int]] = []
        self._bids: list[tuple[int, str | None, float, float | None]] = []

    def take(self) -> pl.DataFrame:
        """The rows added since the last call, each with its `case` and a list of its `bids`."""
        auctions = _emptied(self._auctions, AUCTION).with_columns(
            pl.col(pl.String).replace("", None),
            (pl.col("timestamp") * 1000).cast(SCHEMA["timestamp"]),
        )
        rows = _emptied(self._rows, ROW)
        bids = _emptied(self._bids, BID).group_by("row").agg(bids=pl.struct(pl.exclude("row")))
        log = auctions[rows["auction"]].with_columns(rows["case"]).with_row_index("row")
        return log.join(bids, "row", how="left", maintain_order="left").drop("row")

    def add(self, event: Event, bidder_requests: list[BidderRequest]) -> bool:
        """False if no bidder was asked. An event that raises an error adds no row."""
        when = checked_number(event.timestamp, "timestamp", 1000 * EARLIEST, 1000 * LATEST)
        if event.bid_requests is ABSENT:
            units = self._units.read(chain.from_iterable([each.bids for each in bidder_requests]))
        else:
            units = self._units.read_json(bytes(event.bid_requests))
        if not (units and bidder_requests):
            return False
        visit, seen = self._visits.read(bidder_requests[0])
        source, bids = _source_of(event, units, bidder_requests), self._read_bids(event)
        reported = self._reported_floors(event) if source.applied and event.floors else {}
        page_fields = _by_ad_unit(bytes(event.page_fields))

        numbers, auction = self._numbers[source, seen], len(self._auctions)
        for unit in units:
            code = unit.offer.code
            key = unit, page_fields.get(code, b""), reported.get(code)
            if (number := numbers.get(key)) is None:
                number = numbers[key] = len(self.cases)
                self.cases.append(Case(source, seen, *key))
            if unit.code in bids:
                self._add_bids(number, bids[unit.code])
            self._rows.append((auction, number))
        self._auctions.append((int(when), text(event.auction_id), *visit))
        return True

    def _reported_floors(self, event: Event) -> dict[str, float]:
        try:
            return {
                code: self._price(each.floor, each.currency, "floor")
                if each and each.floor
                else 0.0
                for code, each in (event.floors or {}).items()
            }
        except NoRateError:
            # That script asked in dollars, which a publisher may have no other use for.
            return {}

    def _read_bids(self, event: Event) -> dict[str | int, list[ReadBid]]:
        """Each ad unit's open-auction bids."""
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

    def _add_bids(self, number: int, bids: list[ReadBid]) -> None:
        source, seen, unit, _, _ = self.cases[number]
        row, best, best_floor = len(self._rows), 0.0, 0.0
        unstated = source.applied and unit.floors is None
        for bid, price, floor, rejected in bids:
            bidder = bid.bidder_code or bid.bidder
            if bidder not in unit.bidders or bidder is None:
                bidder = self._asked_for(bid, bidder, unit)
            self._bids.append((row, bidder, price, floor if rejected else None))
            if price > best and not rejected:
                best, best_floor = price, floor
            if unstated:
                self.shown.add(number, bid, floor)
        if best:
            self.sales += 1
            if best < WELL_BELOW * (best_floor or unit.bidfloor):
                self.sales_below[seen.host] += 1

    def _asked_for(self, bid: Bid, seat: str | None, unit: Unit) -> str | None:
        """Who made a bid that came under a name which was not asked."""
        if bid.adapter_code and bid.adapter_code in unit.bidders:
            return bid.adapter_code
        if seat and None in unit.bidders:
            self.stored_bidders[unit.offer.code].add(seat)
            return seat
        return next(iter(unit.bidders)) if len(unit.bidders) == 1 else seat


@lru_cache(maxsize=1000)
def _by_ad_unit(page_fields: bytes) -> dict[str, bytes]:
    found = msgspec.json.decode(page_fields, type=dict[str, msgspec.Raw] | None)
    return {code: bytes(fields) for code, fields in (found or {}).items()}


def _source_of(event: Event, units: list[Unit], requests: list[BidderRequest]) -> FloorsSource:
    if event.floor_data is not ABSENT:
        return read_floor_data(bytes(event.floor_data))[0]
    for unit in units:
        if unit.floor_data.startswith(b"{"):
            return read_floor_data(unit.floor_data)[0]
    # A stored request has its floor data only in the copy of the ad units that goes to the server.
    found = (
        bytes(unit.s2s_bid.floor_data)
        for request in requests
        for unit in msgspec.json.decode(request.ad_units_s2_s_copy, type=list[ServerAdUnit] | None)
        or ()
        if unit.s2s_bid
    )
    return read_floor_data(max(found, default=b""))[0]


def _emptied(rows: list[Any], schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    """The rows as a table. The list is left empty."""
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    rows.clear()
    pairs = zip(schema.items(), columns, strict=True)
    return pl.DataFrame([pl.Series(name, values, dtype) for (name, dtype), values in pairs])
