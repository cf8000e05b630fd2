import numpy as np
from numpy.typing import NDArray

class Lags:
    def __init__(self, slots: int) -> None: ...
    def swap(
        self, keys: NDArray[np.uint64], values: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...
