import numpy as np
from numpy.typing import NDArray

class Filter:
    noise: float
    def run(
        self,
        features: NDArray[np.float64],
        values: NDArray[np.float64],
        censored: NDArray[np.bool_],
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

class TruncatedGaussian(Filter):
    def __init__(self, forgetting: float) -> None: ...

class Regression(Filter):
    weights: NDArray[np.float64]
    covariance: NDArray[np.float64]

class RecursiveLeastSquares(Regression):
    def __init__(self, width: int, forgetting: float) -> None: ...

class CensoredKalman(Regression):
    def __init__(self, width: int, forgetting: float, drift: float) -> None: ...

class KalmanRegression(CensoredKalman): ...
