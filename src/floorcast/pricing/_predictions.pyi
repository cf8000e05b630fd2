from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.features._hasher import Impressions

class Predictions:
    impressions: Impressions
    def probe(self, floors: ArrayLike) -> NDArray[np.float64]: ...
    def learn(
        self, floors: Iterable[float], facts: Iterable[int], prices: Iterable[float]
    ) -> None: ...
