"""Every estimator of the log top bid, side by side, with the lag features that they share."""

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Flags, Floats
from floorcast.replay._filters import (
    CensoredKalman,
    KalmanRegression,
    RecursiveLeastSquares,
    TruncatedGaussian,
)
from floorcast.replay._lags import Lags
from floorcast.replay.batch import Aalen, KaplanMeier, Tobit
from floorcast.replay.forecasts import Forecast, Normal

# Both give a memory of about a thousand rows.
FORGETTING, DRIFT = 0.999, 1e-6
USER_SLOTS, PLACEMENT_SLOTS = 2**21, 2**16
# An intercept, and the previous top bid overall, for the user and for the placement.
WIDTH = 4
BATCH_ROWS = 20_000


class Estimators:
    def __init__(self) -> None:
        self._level = TruncatedGaussian(FORGETTING)
        self._lags = Lags(1), Lags(USER_SLOTS), Lags(PLACEMENT_SLOTS)
        self._regressions = {
            "least_squares": RecursiveLeastSquares(WIDTH, FORGETTING),
            "kalman": KalmanRegression(WIDTH, FORGETTING, DRIFT),
            "censored_kalman": CensoredKalman(WIDTH, FORGETTING, DRIFT),
        }
        self._recent = [np.empty((0, WIDTH)), np.empty(0), np.empty(0, bool)]
        self._fitted: dict[str, Tobit | KaplanMeier | Aalen] = {}

    def advance(
        self,
        users: NDArray[np.uint64],
        placements: NDArray[np.uint64],
        values: Floats,
        censored: Flags,
    ) -> dict[str, Forecast]:
        """Predict the next rows, each from the rows before it, and learn from them.

        The batch references are refitted between calls, and are absent until they have seen a bid.
        """
        features = np.ones((len(values), WIDTH))
        level = Normal(*self._level.run(features, values, censored))
        # A hidden bid is remembered as its expectation, and a missing one as the running mean.
        remembered = np.where(censored, level.mean_below(values), values)
        keys = np.ones_like(users), users, placements
        for column, (lags, key) in enumerate(zip(self._lags, keys, strict=True), start=1):
            features[:, column] = np.nan_to_num(lags.swap(key, remembered) - level.mean)

        forecasts: dict[str, Forecast] = {"truncated_gaussian": level}
        for name, regression in self._regressions.items():
            forecasts[name] = Normal(*regression.run(features, values, censored))
        forecasts |= {name: fitted.forecast(features) for name, fitted in self._fitted.items()}

        rows = zip(self._recent, (features, values, censored), strict=True)
        self._recent = [np.concatenate(pair)[-BATCH_ROWS:] for pair in rows]
        if not self._recent[-1].all():
            self._fitted = {
                "tobit": Tobit.fit(*self._recent),
                "kaplan_meier": KaplanMeier.fit(*self._recent[1:]),
                "aalen": Aalen.fit(*self._recent),
            }
        return forecasts
