from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from floorcast.features._hasher import Impressions
from floorcast.model_store.engine import TimeRemaining
from floorcast.model_store.model import Model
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
        *,
        paused: bool = False,
        drift: Drift | None = None,
        counters: PricingCounters | None = None,
    ) -> None: ...
    def answer_all(
        self, requests: list[FloorsRequest], time_remaining: TimeRemaining | None = None
    ) -> list[bytes | Exception]: ...
    def predict(self, impressions: Impressions, currency: str) -> Predictions: ...
    def price(
        self, predictions: Predictions, risk: float | None, objective: int
    ) -> NDArray[np.float64]: ...
    def limits(
        self, predictions: Predictions, risk: float | None, objective: int
    ) -> NDArray[np.float64]: ...
    def explore_centres(
        self,
        impressions: Impressions,
        floors: Iterable[float],
        chances: Iterable[float],
        currency: str,
    ) -> NDArray[np.float64]: ...
