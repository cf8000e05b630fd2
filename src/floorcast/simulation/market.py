"""A simulated market: a publisher's inventory, its audience and the bidders who buy it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.arrays import Floats, Indices
from floorcast.simulation.bidders import Bidders
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.varied_bidders import VariedBidders

FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)
DAY_MICROSECONDS = 86_400_000_000
USERS, PAGES, PLACEMENTS = 30_000, 3_000, 40
NEW_USER_SHARE = 0.25
USER_SPREAD = 0.35
HEADER_BID_SHARE = 0.35
HEADER_BID_SPREAD = 0.45
HEADER_BID_DISCOUNT = -0.5

NAMES = {
    "country": ["us", "gb", "de", "ca", "fr", "in", "br", "au"],
    "device": ["mobile", "desktop", "tablet"],
    "os": ["android", "ios", "windows", "macos", "linux"],
    "browser": ["chrome", "safari", "edge", "firefox"],
    "channel": ["news", "sport", "tech", "money", "travel", "health"],
    "domain": ["news.example", "daily.example", "review.example"],
    "ad_size": ["300x250", "728x90", "320x50", "300x600", "970x250"],
    "ad_position": ["top", "middle", "side", "bottom"],
}
TARGETED = ("country", "device", "browser", "channel", "ad_size")


@dataclass(frozen=True)
class Traffic:
    """Impressions, with what only the market knows about them."""

    impressions: pl.DataFrame
    placement: Indices
    best_header_bid: Floats
    # The log value of each impression, and its spread, given all that its fields show.
    value: Floats
    value_spread: Floats
    # For each impression and bidder: the chance of a bid, and its log distance from the value.
    join_chance: Floats
    taste: Floats


class Market:
    """Everything about a market follows from its seed, so any of its days can be drawn again."""

    def __init__(
        self,
        seed: int,
        hidden_spread: float | None = None,
        response: BidderResponse = BidderResponse.NONE,
    ) -> None:
        rng = np.random.default_rng([seed, 0])
        self.seed = seed
        drawn_spread = rng.uniform(0, 0.8)
        self.hidden_spread = drawn_spread if hidden_spread is None else hidden_spread
        targeted = {name: len(NAMES[name]) for name in TARGETED}
        self.bidders = (
            VariedBidders(rng, targeted, PLACEMENTS)
            if response is BidderResponse.VARIED
            else Bidders(rng, targeted, response)
        )
        self._worth = {name: rng.normal(0, 0.25, len(values)) for name, values in NAMES.items()}
        self._users = _profiles(rng, USERS, "country", "device", "os", "browser")
        self._pages = _profiles(rng, PAGES, "channel", "domain")
        self._placements = _profiles(rng, PLACEMENTS, "ad_size", "ad_position")
        self._user_worth = rng.normal(0, USER_SPREAD, USERS)
        self._page_worth = rng.normal(0, 0.15, PAGES)
        self._placement_worth = rng.normal(0, 0.4, PLACEMENTS)
        self._peak_hour = rng.uniform(0, 24)
        self.usual_floors = np.round(np.exp(self._placement_worth) * 0.8, 1).clip(0.1)

        def named(name: str, profiles: dict[str, Indices]) -> pl.Series:
            return pl.Series(NAMES[name]).gather(profiles[name])

        self._page_urls = pl.select(
            pl.format(
                "https://{}/{}/{}",
                named("domain", self._pages),
                named("channel", self._pages),
                pl.int_range(PAGES),
            )
        ).to_series()
        self._placement_ids = pl.Series([f"/1234/slot-{n}" for n in range(PLACEMENTS)])

    def traffic(
        self, rng: np.random.Generator, rows: int, start_day: float = 0, days: float = 1
    ) -> Traffic:
        """`rows` impressions in time order."""
        day = start_day + days * np.sort(rng.random(rows))
        is_new = rng.random(rows) < NEW_USER_SHARE
        user, page = _popular(rng, USERS, rows, 3), _popular(rng, PAGES, rows, 3)
        placement = _popular(rng, PLACEMENTS, rows, 1.7)
        codes = {name: column[user] for name, column in self._users.items()}
        codes |= {name: column[page] for name, column in self._pages.items()}
        codes |= {name: column[placement] for name, column in self._placements.items()}

        value = self._placement_worth[placement] + self._page_worth[page]
        value += np.where(is_new, -0.15, self._user_worth[user])
        value += 0.12 * np.cos(2 * np.pi * (day - self._peak_hour / 24))
        for name, column in codes.items():
            value += self._worth[name][column]
        variance = self.hidden_spread**2 + is_new * USER_SPREAD**2

        # A header bid is a noisy reading of the hidden value. Drawing it first and conditioning
        # the value on it gives the same market, and lets an oracle draw the bids again.
        has_header = rng.random(rows) < HEADER_BID_SHARE
        total_variance = variance + HEADER_BID_SPREAD**2
        reading = rng.normal(0, np.sqrt(total_variance))
        header_bid = np.round(np.exp(value + reading + HEADER_BID_DISCOUNT), 2).clip(0.01)
        trust = has_header * variance / total_variance

        user_number = np.where(is_new, rng.integers(USERS, 2**48, rows), user)
        microseconds = int(FIRST_DAY.timestamp() * 1e6) + (day * DAY_MICROSECONDS).astype(np.int64)
        impressions = pl.DataFrame(
            {
                "timestamp": pl.Series(microseconds // 1000 * 1000).cast(pl.Datetime("us", "UTC")),
                "user_id": "u" + pl.Series(user_number).cast(pl.String),
                **{name: pl.Series(NAMES[name]).gather(column) for name, column in codes.items()},
                "page_url": self._page_urls.gather(page),
                "placement_id": self._placement_ids.gather(placement),
                "media_type": pl.repeat("banner", rows, eager=True),
                "header_bids": _header_bids(rng, header_bid, has_header),
            }
        )
        return Traffic(
            impressions,
            placement,
            header_bid * has_header,
            value + trust * reading,
            np.sqrt(variance * (1 - trust)),
            *self.bidders.interest(codes | {"placement": placement}),
        )

    def bids(self, rng: np.random.Generator, traffic: Traffic, price_level: float = 1) -> Floats:
        """Each bidder's bid on each impression if it had no floor, or 0 for none."""
        value = rng.normal(traffic.value, traffic.value_spread) + np.log(price_level)
        return self.bidders.bid(rng, value, traffic.join_chance, traffic.taste)


def _popular(rng: np.random.Generator, count: int, rows: int, skew: float) -> Indices:
    return (count * rng.random(rows) ** skew).astype(np.int64)


def _profiles(rng: np.random.Generator, count: int, *names: str) -> dict[str, Indices]:
    return {name: _popular(rng, len(NAMES[name]), count, 1.6) for name in names}


def _header_bids(rng: np.random.Generator, best: Floats, present: NDArray[np.bool_]) -> pl.Series:
    others = np.round(best[:, None] * rng.uniform(0.3, 1, (len(best), 2)), 2).clip(0.01)
    bids = pl.Series(np.column_stack([best, others])).arr.to_list()
    kept = pl.lit(bids).list.head(pl.lit(pl.Series(rng.integers(1, 4, len(best)))))
    return pl.select(pl.when(pl.Series(present)).then(kept)).to_series()
