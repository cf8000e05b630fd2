"""Prices requests of either auction."""

from collections.abc import Collection, Mapping

import numpy as np

from floorcast.auction import WELL_BELOW, Auction, Outcomes, facts_from_price
from floorcast.features._hasher import Impressions
from floorcast.model_store.engine import TimeRemaining
from floorcast.model_store.model import Model
from floorcast.model_store.pause import Paused, Site
from floorcast.pricing._auction_pricer import AuctionPricer
from floorcast.pricing._counters import PricingCounters
from floorcast.pricing._drift import Drift
from floorcast.protos._request import FloorsRequest, read_request
from floorcast.settings import Settings

# Drift remembers only some hundreds of outcomes, so a part of a large batch tells it as much.
FEWEST_LEARNED, LARGEST_STEP = 300, 3


class Pricer:
    """Holds one set of models and settings for its whole life, so no answer can mix two."""

    def __init__(
        self,
        settings: Settings,
        models: Mapping[Auction, Model | None],
        paused: Collection[Paused] = (),
        drifts: Mapping[Auction, Drift] | None = None,
        pricing_counters: Mapping[Auction, PricingCounters] | None = None,
    ) -> None:
        self.settings, self._rng = settings, np.random.default_rng(0)
        self.by_auction = {
            auction: AuctionPricer(
                settings,
                models.get(auction),
                auction,
                paused=auction in paused,
                paused_sites=[
                    each for each in paused if isinstance(each, Site) and each.auction is auction
                ],
                drift=(drifts or {}).get(auction),
                counters=(pricing_counters or {}).get(auction),
            )
            for auction in Auction
        }
        self._by_wire_number = {
            auction.wire_number: auction_pricer
            for auction, auction_pricer in self.by_auction.items()
        }
        self._max_impressions = settings.serve.max_impressions
        self._max_field_bytes = settings.serve.max_field_bytes

    def answer(self, message: bytes) -> bytes:
        """From a serialised GetFloorsRequest to its response.

        Raises RequestError for a bad request, and ModelError if the model cannot do what it asks.
        """
        request = read_request(message, self._max_impressions, self._max_field_bytes)
        (result,) = self.answer_all([request])
        if isinstance(result, Exception):
            raise result
        return result

    def answer_all(
        self, requests: list[FloorsRequest], time_remaining: TimeRemaining | None = None
    ) -> list[bytes | Exception]:
        """Each request's serialised response or its error. Each auction's model runs once."""
        auctions = {request.auction for request in requests}
        if len(auctions) == 1:
            return self._by_wire_number[auctions.pop()].answer_all(requests, time_remaining)
        results = {}
        for number in auctions:
            own = [request for request in requests if request.auction == number]
            results[number] = iter(self.answer_all(own, time_remaining))
        return [next(results[request.auction]) for request in requests]

    def learn(
        self, auction: Auction, impressions: Impressions, outcomes: Outcomes, currency: str = ""
    ) -> None:
        """Correct the auction's curves for drift. Callers that share a Drift must take turns."""
        count = len(impressions)
        if (step := min(count // FEWEST_LEARNED, LARGEST_STEP)) > 1:
            rows = self._rng.permutation(count)
            # In order of the result, so that the sample has the batch's unsold share.
            rows = rows[outcomes.sold[rows].argsort(kind="stable")[step // 2 :: step]]
            impressions, outcomes = (
                impressions[rows],
                Outcomes._make(each[rows] for each in outcomes),
            )
        below_floor = outcomes.sold & (outcomes.price < WELL_BELOW * outcomes.floor)
        stands_for = count / max(len(impressions), 1)
        predictions = self.by_auction[auction].predict(impressions, currency)
        predictions.learn(
            outcomes.floor, *facts_from_price(auction, outcomes), below_floor, stands_for
        )
