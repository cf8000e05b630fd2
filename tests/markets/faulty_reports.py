"""A platform that reports outcomes to the drift correction, and the ways it can do so badly."""

from collections import deque

import numpy as np
import polars as pl

from floorcast.auction import Outcomes, settle
from floorcast.features.table import impressions_of
from floorcast.pricing.drift.adaptation import Adaptation
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings

RISK, JUDGED, LATE_BATCHES = 0.2, 10_000, 10
PRICES = pl.col("floor", "price")
BUSIEST = pl.col("placement_id") == "/1234/slot-0"


class Platform:
    """Prices a market's impressions, and reports to the drift correction with no gateway."""

    def __init__(self, model, market, seed=0, counted=True, publishers=1):
        self._market, self._counted, self._publishers = market, counted, publishers
        self.auction, self.rng = model.manifest.auction, np.random.default_rng(seed)
        self.drift = Adaptation(2, 3600)
        self._pricer = Pricer(Settings(), {self.auction: model}, drifts={self.auction: self.drift})
        self._judged = self._draw(JUDGED)

    def _draw(self, rows):
        traffic = self._market.traffic(self.rng, rows, days=0.01)
        bids = np.sort(self._market.bids(self.rng, traffic), axis=1)
        publisher = pl.Series(traffic.placement % self._publishers).cast(pl.String)
        return traffic.impressions.with_columns(
            top=bids[:, -1], second=bids[:, -2], publisher_id=publisher
        )

    def _settle(self, rows, level):
        floor = price_table(self._pricer, rows, self.auction, RISK)["recommended_floor"]
        top, second = (rows.select(pl.col(name) * level)[name] for name in ("top", "second"))
        sold, price = settle(self.auction, floor, top, second)
        return rows.with_columns(floor=floor, sold=sold, price=np.where(sold, price, np.nan))

    def auctions(self, rows, level=1):
        self.drift.note_priced(rows * self._counted, np.inf)
        return self._settle(self._draw(rows), level)

    def report(self, rows):
        absent = np.full(rows.height, np.nan)
        columns = (rows[name].to_numpy(writable=True) for name in ("floor", "sold", "price"))
        self._pricer.learn(self.auction, impressions_of(rows), Outcomes(*columns, absent, absent))

    def failure_rate(self, level=1, where=True):
        return 1 - self._settle(self._judged, level).filter(where)["sold"].mean()


def late_wins():
    waiting = deque()

    def batches(rows, _):
        waiting.append(rows.filter("sold"))
        yield rows.filter(~pl.col("sold"))
        if len(waiting) > LATE_BATCHES:
            yield waiting.popleft()

    return batches


def one_batch(change):
    sent = []

    def batches(rows, _):
        if not sent:
            sent.append(True)
            yield change(pl.concat([rows] * 4))
        yield rows

    return batches


def kept(wins, losses):
    return lambda rows, rng: [
        rows.filter(rng.random(rows.height) < np.where(rows["sold"], wins, losses))
    ]


def faults():
    """For each, the batches that a platform makes of some auctions."""
    unknown = pl.lit("unknown").alias("placement_id")
    return {
        "complete": lambda rows, _: [rows],
        "a random fifth": kept(0.2, 0.2),
        "losses first": lambda rows, _: [rows.sort("sold")],
        "losses in their own batch": lambda rows, _: rows.sort("sold").partition_by("sold"),
        "wins ten batches late": late_wins(),
        "half of the losses missing": kept(1, 0.5),
        "half of the wins missing": kept(0.5, 1),
        "a sample with half its losses": kept(0.4, 0.2),
        "all unsold first, then the wins": lambda rows, _: [
            rows.with_columns(sold=False, price=np.nan),
            rows.filter("sold"),
        ],
        "wins alone": kept(1, 0),
        "a batch in micros, unknown placement": one_batch(
            lambda rows: rows.with_columns(PRICES * 1e6, unknown)
        ),
        "a batch times 3, unknown placement": one_batch(
            lambda rows: rows.with_columns(PRICES * 3, unknown)
        ),
        "a batch in cents": one_batch(lambda rows: rows.with_columns(PRICES * 100)),
        "a batch per impression": one_batch(lambda rows: rows.with_columns(PRICES / 1000)),
        "net prices": lambda rows, _: [rows.with_columns(pl.col("price") * 0.7)],
    }


def moved_by(fault, platform, rounds=24, batch=500):
    """The mean change in the real failure rate, in a steady market."""
    before, changes = platform.failure_rate(), []
    for turn in range(rounds):
        for rows in fault(platform.auctions(batch), platform.rng):
            platform.report(rows)
        if turn % 4 == 0:
            changes.append(platform.failure_rate() - before)
    return np.mean(changes)


def left_of_a_jump(fault, platform, level, outcomes=2000, batch=100):
    """The real failure rate's change, after a steady spell and then this many reports."""
    before = platform.failure_rate()
    for rows, size, bids in ((outcomes, 500, 1), (outcomes, batch, level)):
        while rows > 0:
            for part in fault(platform.auctions(size, bids), platform.rng):
                platform.report(part)
                rows -= part.height
    return platform.failure_rate(level) - before
