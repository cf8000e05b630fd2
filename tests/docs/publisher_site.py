"""A site with the bidders of an independent market, and floors that the real prebid.js sets.

A page for each auction would be too slow. So prebid.js runs one auction for each ad unit under each
group of the floors file, and the market's auctions take their floors and their events from those.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl

from tests.markets.bidder_markets import Other
from tests.prebid.pages import ad_unit, visit

START = datetime(2026, 3, 2, tzinfo=UTC)
COUNTRIES = "USA", "DEU", "GBR", "FRA", "CAN", "BRA"
USER_AGENTS = {
    "phone": "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) Mobile/15E148 Safari/604.1",
    "desktop": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/123.0.0.0 Safari/537.36",
    "tablet": "Mozilla/5.0 (iPad; CPU OS 17_4 like Mac OS X) Mobile/15E148 Safari/604.1",
}
AD_UNITS = [f"slot-{number}" for number in range(Other.SIZES["placement_id"])]
# Rules by any other field would need more auctions of the page.
FIELDS = {"adUnitCode", "bidder", "domain", "mediaType"}


@dataclass
class Period:
    """Some days of auctions. The arrays are [auctions, bidders], and 0 is no bid."""

    auctions: pl.DataFrame
    bidders: list[str]
    floors: np.ndarray
    bids: np.ndarray
    # By group and ad unit, the event that the page sent.
    samples: list[list[dict]]
    # In money: what was earned, and what the same auctions earn under the static floors.
    revenue: float
    static_revenue: float

    def bid_table(self):
        versions = [group[0]["floorData"].get("modelVersion") for group in self.samples]
        rows = self.auctions.select(
            "request_id",
            "timestamp",
            placement_id=pl.Series(AD_UNITS).gather(self.auctions["unit"]),
            country="country",
            device="device",
            model_version=pl.Series(versions, dtype=pl.String).gather(self.auctions["group"]),
        )
        return rows[np.arange(rows.height).repeat(len(self.bidders))].with_columns(
            bidder=pl.Series(self.bidders * rows.height),
            floor=self.floors.ravel(),
            bid=pl.Series(self.bids.ravel()).replace(0, None),
        )

    def first(self, count):
        """Its first auctions. The money is still that of them all."""
        return replace(
            self, auctions=self.auctions[:count], floors=self.floors[:count], bids=self.bids[:count]
        )

    def write_events(self, path):
        auctions = self.auctions.with_columns(pl.col("timestamp").dt.epoch("ms"))
        with path.open("wb") as file:
            for row, bids, floors in zip(
                auctions.iter_rows(named=True),
                self.bids.tolist(),
                self.floors.tolist(),
                strict=True,
            ):
                event = _event(self.samples[row["group"]][row["unit"]], row)
                for bidder, bid, floor in zip(self.bidders, bids, floors, strict=True):
                    if bid:
                        _add_bid(event, bidder, bid, floor)
                file.write(msgspec.json.encode(event) + b"\n")


class Site:
    def __init__(self, seed, auctions_a_day):
        self.market, self.auctions_a_day, self.today = Other(seed), auctions_a_day, 0

    def static_floors(self):
        """The floors file that the site has before floorcast."""
        day = self.market.day(10_000, 0)
        floors = {AD_UNITS[unit]: day.static_floors[at] for at, unit in enumerate(day.placement)}
        values = {code: float(floor) for code, floor in sorted(floors.items())}
        return {"currency": "USD", "schema": {"fields": ["adUnitCode"]}, "values": values}

    def run(self, days, floors_file):
        count, first = days * self.auctions_a_day, self.today
        self.today += days
        traffic = self.market.day(count, first)
        weights, samples, told = _ask_prebid(floors_file, traffic.names)
        rng = np.random.default_rng([self.market.seed, first])
        group = rng.choice(len(weights), count, p=weights / weights.sum())
        floors = told[group, traffic.placement]
        seconds = pl.Series(np.sort(rng.uniform(0, days * 86400, count)))
        codes = traffic.impressions.cast(pl.Int64)
        auctions = pl.select(
            request_id=pl.format(f"{first}-{{}}", pl.int_range(count)),
            timestamp=START + timedelta(first) + pl.duration(seconds=seconds.cast(pl.Int64)),
            unit=traffic.placement,
            group=group,
            country=pl.Series(COUNTRIES).gather(codes["country"]),
            device=pl.Series(list(USER_AGENTS)).gather(codes["device"]),
        )
        static = np.broadcast_to(traffic.static_floors[:, None], floors.shape)
        earned = (traffic.valid_bids(each).max(axis=1).sum() / 1000 for each in (floors, static))
        return Period(auctions, traffic.names, floors, traffic.respond(floors), samples, *earned)


def _ask_prebid(floors_file, bidders):
    """Each group's weight, its events, and what `getFloor` told: [groups, ad units, bidders]."""
    groups = floors_file.get("modelGroups", [floors_file])
    assert all(set(group["schema"]["fields"]) <= FIELDS for group in groups)
    files = [floors_file | {"modelGroups": [each]} for each in groups]
    page = {
        "adUnits": [ad_unit(code, bidders=bidders) for code in AD_UNITS],
        "bidders": bidders,
        "bidRate": 1,
        "auctions": len(AD_UNITS),
        "inTurn": True,
    }
    files = files if "modelGroups" in floors_file else [floors_file]
    visits = visit(*(page | {"floors": each} for each in files))
    told = [
        [
            [{bid["bidder"]: bid.get("floor", 0) for bid in made}[name] for name in bidders]
            for made in each
        ]
        for each in (each["made"] for each in visits)
    ]
    samples = [[msgspec.json.decode(event) for event in each["events"]] for each in visits]
    weights = [group.get("modelWeight", 1) for group in groups]
    return np.array(weights), samples, np.array(told, dtype=float)


def _event(sample, row):
    """The page's event for another visitor, with no bids yet."""
    (request,), (code,) = sample["bidderRequests"], sample["pageFields"]
    device = {"ua": USER_AGENTS[row["device"]], "geo": {"country": row["country"]}}
    return sample | {
        "auctionId": row["request_id"],
        "timestamp": row["timestamp"],
        "pageFields": {code: {"country": row["country"], "deviceType": row["device"]}},
        "bidderRequests": [request | {"ortb2": request["ortb2"] | {"device": device}}],
        "bidsReceived": [],
        "bidsRejected": [],
    }


def _add_bid(event, bidder, price, floor):
    (code,) = event["pageFields"]
    bid = {
        "adUnitCode": code, "bidderCode": bidder, "adapterCode": bidder, "cpm": price,
        "currency": "USD", "mediaType": "banner", "width": 300, "height": 250,
        "floorData": {"floorValue": floor, "floorCurrency": "USD", "cpmAfterAdjustments": price},
    }  # fmt: skip
    if price >= floor:
        event["bidsReceived"].append(bid)
    else:
        event["bidsRejected"].append(bid | {"rejectionReason": "Bid does not meet price floor"})
