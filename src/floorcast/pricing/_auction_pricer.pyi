from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from floorcast.auction import Auction
from floorcast.features._hasher import Impressions
from floorcast.model_store.engine import TimeRemaining
from floorcast.model_store.model import Model
from floorcast.model_store.pause import Site
from floorcast.pricing._counters import PricingCounters
from floorcast.pricing._drift import Drift
from floorcast.pricing._predictions import Predictions
from floorcast.protos._request import FloorsRequest
from floorcast.settings import Settings

class AuctionPricer:
    model: Model | None
    def __init__(
        self,
        settings: Settings,
        model: Model | None,
        auction: Auction,
        *,
        paused: bool = False,
        paused_sites: Sequence[Site] = (),
        drift: Drift | None = None,
        counters: PricingCounters | None = None,
    ) -> None: ...
    def answer_all(
        self, requests: list[FloorsRequest], time_remaining: TimeRemaining | None = None
    ) -> list[bytes | Exception]: ...
    def predict(
        self, impressions: Impressions, currency: str, bidders: bool = False
    ) -> Predictions: ...
    def for_bidders(
        self,
        predictions: Predictions,
        names: NDArray[np.uint64],
        floors: NDArray[np.float64],
        goal: tuple[float | None, int] | None,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def price(
        self, predictions: Predictions, risk: float | None, objective: int
    ) -> NDArray[np.float64]: ...
    def limits(
        self,
        impressions: Impressions,
        currency: str,
        risk: float | None,
        objective: int,
        bidders: NDArray[np.uint64] | None = None,
    ) -> NDArray[np.float64]: ...
    @property
    def ladders(self) -> dict[int, tuple[float, ...]]: ...
    def appraise(
        self,
        predictions: Predictions,
        risk: float | None,
        prices: NDArray[np.float64],
        names: NDArray[np.uint64],
        places: NDArray[np.intc],
        asked: NDArray[np.uint8],
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
