"""A stand-in model whose bids are known exactly, so that answers can be worked out by counting."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from google.protobuf.json_format import ParseDict

from floorcast.auction import Auction, revenue, settle
from floorcast.features._hasher import hash_value
from floorcast.features._vocabulary import Vocabulary
from floorcast.model_store.manifest import Curve, Manifest
from floorcast.model_store.model import Model
from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import GetFloorsRequest, GetFloorsResponse, Reason
from floorcast.settings import Settings

TICKS = np.array([0, 1, 10, 25, 50, 51, 80, 100, 101, 130, 170, 220, 300, 450])


class KnownMarket:
    """Two independent bidders, each evenly spread over the cents of each bin."""

    def __init__(self, auction=Auction.SECOND, seed=0, no_bid=0.2, **manifest):
        bins = np.random.default_rng(seed).dirichlet(np.ones(len(TICKS) - 2)) * (1 - no_bid)
        one = np.r_[no_bid, np.repeat(bins / np.diff(TICKS)[1:], np.diff(TICKS)[1:])]
        below = np.r_[no_bid, np.cumsum(one)][TICKS]
        self.auction = auction
        self.at_knots = np.array([below**2, 1 - (1 - below) ** 2], np.float32)
        # The chance of each cent, with curves straight between knots. Cent 0 is no bid.
        self.top, self.second = (
            np.diff(np.r_[0, np.interp(np.arange(1, TICKS[-1] + 1), TICKS, curve)])
            for curve in self.at_knots.astype(float)
        )
        curves = (Curve.TOP, Curve.SECOND) if auction is Auction.SECOND else (Curve.TOP,)
        fields = {
            "model": "known", "auction": auction, "currency": "USD", "demand": None,
            "columns": ("placement_id",), "curves": curves, "supports_revenue": True,
            "ticks": TICKS.tolist(), "ticks_per_unit": 100,
            "smooth_log_prices": np.log(np.maximum(TICKS, 0.5) / 100).tolist(),
            "supported_range": (0, 4), "media_types": (hash_value("media_type", "banner"),),
            "trained_at": datetime.now(UTC), "rows": 1, "latest_row": None,
            "validation_loss": 0, "hyperparameters": {},
        }  # fmt: skip
        self.manifest = Manifest(**fields | manifest)

    def curves(self, ids, time_remaining=None):
        return np.tile(self.at_knots[: len(self.manifest.curves)], (len(ids), 1, 1))

    def pricer(self, paused=(), drifts=None, pricing_counters=None, **settings):
        model = Model(Path("7"), self.manifest, Vocabulary(self.manifest.columns, []), self)
        return Pricer(Settings(**settings), {self.auction: model}, paused, drifts, pricing_counters)

    def auctions(self):
        """Top bid, second bid and chance. The two share a rank, which keeps them in order."""
        top, second = np.cumsum(self.top), np.cumsum(self.second)
        ranks = np.unique(np.r_[0, top, second].clip(0, min(top[-1], second[-1])))
        middle = (ranks[1:] + ranks[:-1]) / 2
        return (
            np.searchsorted(top, middle) / 100,
            np.searchsorted(second, middle) / 100,
            np.diff(ranks),
        )

    def failure_rate(self, floor):
        top, _, chance = self.auctions()
        return chance @ ~settle(self.auction, floor, top)[0]

    def revenue(self, floor, header_bid=0.0, soft_floor=0.0):
        top, second, chance = self.auctions()
        return chance @ revenue(*settle(self.auction, floor, top, second, soft_floor), header_bid)


def ask(pricer, *impressions, auction=Auction.SECOND, **fields):
    fields = {
        "auction": auction.wire_number,
        "impressions": impressions or [{}],
        "dry_run": True,
    } | fields
    message = ParseDict(fields, GetFloorsRequest()).SerializeToString()
    return GetFloorsResponse.FromString(pricer.answer(message))


def decided(pricer, impression=None, **fields):
    """The floor and the name of its reason."""
    (floor,) = ask(pricer, impression or {}, **fields).floors
    return floor.floor, Reason.Name(floor.reason).removeprefix("REASON_").lower()
