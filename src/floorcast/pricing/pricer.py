"""Prices requests of either auction."""

from collections.abc import Collection, Mapping

from floorcast.auction import Auction, Outcomes, facts_from_price
from floorcast.features._hasher import Impressions
from floorcast.model_store.engine import TimeRemaining
from floorcast.model_store.model import Model
from floorcast.pricing._auction_pricer import AuctionPricer
from floorcast.pricing._counters import PricingCounters
from floorcast.pricing._drift import Drift
from floorcast.protos._request import FloorsRequest, read_request
from floorcast.settings import Settings


class Pricer:
    """Holds one set of models and settings for its whole life, so no answer can mix two."""

    def __init__(
        self,
        settings: Settings,
        models: Mapping[Auction, Model | None],
        paused: Collection[Auction] = (),
        drifts: Mapping[Auction, Drift] | None = None,
        pricing_counters: Mapping[Auction, PricingCounters] | None = None,
    ) -> None:
        self.settings = settings
        self.by_auction = {
            auction: AuctionPricer(
                settings,
                models.get(auction),
                paused=auction in paused,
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
        facts, prices = facts_from_price(auction, outcomes)
        predictions = self.by_auction[auction].predict(impressions, currency)
        predictions.learn(outcomes.floor.tolist(), facts.tolist(), prices.tolist())
