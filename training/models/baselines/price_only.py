"""The second-price baselines of Kalra (2021), section 3.3.4: one curve for every impression."""

from typing import ClassVar

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray
from pydantic import PositiveInt
from scipy.special import expit

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.training.data.dataset import Dataset
from floorcast.training.logistic import fit_logistic
from floorcast.training.models.baselines.prices import (
    censoring_prices,
    closed,
    require_unsold_rows,
)
from floorcast.training.models.network import (
    Hyperparameters,
    Labels,
    Network,
    Tensors,
)

EDGE = 1e-6


class PriceOnlyOptions(Hyperparameters):
    max_epochs: PositiveInt | None = 1


class PriceOnly(Network):
    """Fitted at once, to the sample of the log. The training loop only measures it."""

    Options: ClassVar[type[Hyperparameters]] = PriceOnlyOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: PriceOnlyOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        require_unsold_rows(data)
        failed = ~data.sample["sold"].to_numpy()
        self._curve = self.fit_curve(censoring_prices(data.sample), failed, self.grid.prices)

    @staticmethod
    def fit_curve(prices: Floats, failed: NDArray[np.bool_], at: Floats) -> Floats:
        raise NotImplementedError

    def labels(self, rows: pl.DataFrame) -> Labels:
        fails = np.interp(censoring_prices(rows), self.grid.prices, self._curve)
        return {"likelihood": np.where(rows["sold"], 1 - fails, fails).astype(np.float32)}

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return -tf.reduce_mean(tf.math.log(labels["likelihood"] + EDGE))

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        curve = self._curve.astype(np.float32)[None]
        return closed(tf.tile(curve, [tf.shape(embedded)[0], 1]))


class KaplanMeierCurve(PriceOnly):
    @staticmethod
    def fit_curve(prices: Floats, failed: NDArray[np.bool_], at: Floats) -> Floats:
        """An unsold row is an event at its floor, and a sale is censored at its price."""
        # Every training run imports this file, and scipy.stats takes half a second to load.
        from scipy.stats import CensoredData, ecdf

        return np.asarray(ecdf(CensoredData.right_censored(prices, ~failed)).cdf.evaluate(at))


class ObservedReserve(PriceOnly):
    @staticmethod
    def fit_curve(prices: Floats, failed: NDArray[np.bool_], at: Floats) -> Floats:
        """Logistic regression on the price. A curve must rise, so the slope is at least 0."""
        unit = max(prices.mean(), EDGE)
        slope, intercept = fit_logistic(prices / unit, failed, (0, 0), ((0, None), (-20, 20)))
        return np.asarray(expit(slope * at / unit + intercept))
