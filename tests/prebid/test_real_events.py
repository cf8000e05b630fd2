"""Random pages in the real prebid.js: a row's floor and fields never depend on its outcome."""

import itertools
import json
import random

import polars as pl
import pytest

from tests.prebid.matching import matching_rule
from tests.prebid.pages import (
    ADAPTER,
    BANNER,
    VIDEO,
    ad_unit,
    imported,
    set_up,
    visit,
)

AUCTIONS, RATES = 14, {"USD": 1, "EUR": 1.25}
WIDE = {"banner": {"sizes": [[728, 90], [970, 250]]}}
FORMATS = {
    "plain": [("banner", "300x250")],
    "mixed": [("banner", "300x250"), ("video", "640x360")],
    "sizes": [("banner", "728x90"), ("banner", "970x250")],
    "twin": [("banner", "728x90"), ("banner", "970x250"), ("video", "640x360")],
    "stored": [("banner", "300x250")],
}
BIDDERS = {"plain": "abc", "mixed": "abc", "sizes": "ab", "twin": "abc", "stored": "st"}
STORED = {"module": "pbsBidAdapter", "params": {"configName": "own"}}
AD_UNITS = [
    ad_unit("plain", BANNER, "abc"),
    ad_unit("mixed", BANNER | VIDEO, "abc"),
    ad_unit("sizes", WIDE),
    ad_unit("twin", WIDE, "ac"),
    ad_unit("twin", VIDEO, "b"),
]
SERVER = {
    "accountId": "1", "enabled": True, "name": "own", "adapter": "prebidServer", "timeout": 50000,
    "endpoint": "https://server.example/openrtb2/auction", "allowUnknownBidderCodes": True,
}  # fmt: skip
OUTCOME = ["timestamp", "request_id", "impression_id", "sold", "price", "top_bid", "second_bid"]


class Page:
    """Random floors and settings, and what they mean, worked out without floorcast."""

    def __init__(self, seed):
        rng, self.seed = random.Random(seed), seed
        self.fields = rng.sample(["adUnitCode", "mediaType", "size"], 1 + seed % 3)
        keys = sorted({self.key(code, each) for code in FORMATS for each in FORMATS[code]})
        self.rules = {key: rng.choice([0.4, 0.8, 1, 1.5, 3]) for key in keys if rng.random() < 0.8}
        self.rules[("*",) * len(self.fields)] = rng.choice([0, 0.6])
        self.currency = "EUR" if seed % 4 == 1 else "USD"
        self.paid = {"b": "EUR"} if seed % 2 else {}
        self.adjustments = [{}, {"b": 0.5}, {"standard": 0.8}, {"a": 0.9, "c": 0.7}][seed // 2 % 4]
        self.route = ["client", "server", "stored"][seed // 3 % 3]

    def key(self, code, shown):
        values = {"adUnitCode": code, "mediaType": shown[0], "size": shown[1]}
        return tuple(values[field] for field in self.fields)

    def floor(self, code, shown):
        return self.rules[matching_rule(self.rules, self.key(code, shown))] * RATES[self.currency]

    def price(self, bid):
        """Of a bid that was made, and whether it meets its floor."""
        factor = self.adjustments.get(bid["bidder"], self.adjustments.get("standard", 1))
        price = bid["cpm"] * RATES[bid["currency"]] * factor
        return price, price >= self.floor(bid["code"], (bid["mediaType"], bid["size"])) - 1e-9

    def visit(self, bid_rate):
        config = {"currency": {"adServerCurrency": "USD", "rates": {"USD": {"EUR": 0.8}}}}
        units = AD_UNITS
        if self.route != "client":
            config["s2sConfig"] = SERVER | {"bidders": ["c"] if self.route == "server" else []}
        if self.route == "stored":
            stored = STORED | {"ortb2Imp": {"ext": {"prebid": {"storedrequest": {"id": "one"}}}}}
            units = [*units, {"code": "stored", "mediaTypes": BANNER, "bids": [stored]}]
        settings = ",".join(
            f"{name}: {{bidCpmAdjustment: (cpm) => cpm * {factor}}}"
            for name, factor in self.adjustments.items()
        )
        own = f"pbjs.setConfig({json.dumps(config)}); pbjs.bidderSettings = {{{settings}}};"
        values = {"|".join(key): floor for key, floor in self.rules.items()}
        return {
            "scripts": [own, *set_up(), ADAPTER],
            "floors": {
                "currency": self.currency,
                "schema": {"fields": self.fields},
                "values": values,
            },
            "adUnits": units,
            "auctions": AUCTIONS,
            "auctionId": "one-for-every-refresh" if self.seed % 2 else None,
            "currencies": self.paid,
            "seed": self.seed,
            "bidRate": bid_rate,
        }


PAGES = [Page(seed) for seed in range(9)]


@pytest.fixture(scope="module")
def visits():
    return visit(*(page.visit(0.5) for page in PAGES))


def events_of(result, whole):
    return [event for event in result["events"] if ("pageFields" not in event) == whole]


@pytest.mark.parametrize("whole", [False, True], ids=["script", "whole"])
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.seed))
def test_rows_have_the_pages_floors_whoever_bid(visits, tmp_path, page, whole):
    result = visits[page.seed]
    log, lines = imported(tmp_path, events_of(result, whole), rates={"EUR": 1.25})
    assert log.height == AUCTIONS * (5 if page.route == "stored" else 4), lines
    assert 0 < log["sold"].sum() < log.height
    for (code,), rows in log.group_by("placement_id"):
        asked = pl.col("bids").list.eval(pl.struct(pl.element().struct.field("bidder", "floor")))
        assert rows.drop(OUTCOME).with_columns(asked).n_unique() == 1
        assert [each["bidder"] for each in rows["bids"][0]] == list(BIDDERS[code])
        floor = min(page.floor(code, each) for each in FORMATS[code])
        assert rows["floor"][0] == rows["current_floor"][0] == pytest.approx(floor)
        for row, made in zip(rows.iter_rows(named=True), result["made"], strict=True):
            bids = [(bid["bidder"], *page.price(bid)) for bid in made if bid["code"] == code]
            accepted = {(name, price) for name, price, met in bids if met}
            best = max((price for _, price in accepted), default=None)
            assert row["price"] == pytest.approx(best, abs=1e-3)
            assert row["sold"] == (0 < row["top_bid"] >= row["floor"] - 1e-6)
            for name, own in itertools.groupby(sorted(accepted), lambda bid: bid[0]):
                (entry,) = (each for each in row["bids"] if each["bidder"] == name)
                assert entry["price"] == pytest.approx(max(own)[1], abs=1e-3)


def test_the_script_needs_no_bid_to_tell_a_floor(visits, tmp_path):
    pages = [PAGES[2], PAGES[5]]
    for page, silent in zip(pages, visit(*(each.visit(0) for each in pages)), strict=True):
        logs = [
            imported(tmp_path, events_of(result, whole=False), rates={"EUR": 1.25})[0]
            for result in (silent, visits[page.seed])
        ]
        assert not logs[0]["sold"].any()
        without_outcomes = [set(log.drop(*OUTCOME, "bids").rows()) for log in logs]
        assert without_outcomes[0] == without_outcomes[1]


def test_the_script_sends_far_less_than_the_whole_event(visits):
    short, whole = (sum(map(len, events_of(visits[0], each))) for each in (False, True))
    assert short < whole / 4
