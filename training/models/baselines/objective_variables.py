"""Objective-variable EM (Rudolph, Ellis and Blei): learns a second-price floor, and no curve.

A floor is drawn around the prediction, and the model maximises log E[exp(revenue)]. The E-step
weighs the draws by exp(revenue), and the M-step regresses on their mean. The gradient of that
regression is the gradient of the objective, so each batch is one E-step and one partial M-step.
"""

import numpy as np
import polars as pl
import tensorflow as tf
from pydantic import Field, PositiveInt

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.manifest import Curve
from floorcast.settings.section import Positive
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.baselines.prices import (
    closed,
)
from floorcast.training.models.network import (
    Hyperparameters,
    Labels,
    Network,
    Perceptron,
    Tensors,
    flattened,
    summed_shift,
    variable,
)

# In temperatures. Higher bids and floors would overflow float32.
HIGHEST_PRICE = 30.0


class LinearOptions(Hyperparameters):
    prices: int = Field(default=256, ge=24, le=256)
    embedding_width: int = Field(default=1, ge=1, le=512)
    spread: Positive = 0.3
    """The spread of the smoothing, in median bids."""
    temperature: Positive = 4.0
    """The revenue that multiplies odds by e, in median bids. Higher is nearer to mean revenue."""


class NetOptions(LinearOptions):
    embedding_width: int = Field(default=16, ge=1, le=512)
    hidden_layers: tuple[PositiveInt, ...] = (32,)


class LinearObjective(Network):
    """`ov-linear`. Its curves are those of one bid at its floor, so the policy picks that floor."""

    Options = LinearOptions
    curves = (Curve.TOP, Curve.SECOND)
    supports_revenue = True

    def __init__(
        self, data: Dataset, auction: Auction, options: LinearOptions, rng: np.random.Generator
    ) -> None:
        sample = data.sample
        if sample["top_bid"].count() < sample.height / 2 or not sample["second_bid"].count():
            raise ModelError("the model needs a log with second_bid, and top_bid on most rows")
        super().__init__(data, auction, options, rng)
        self._unit = float(np.exp(self.median_log_bid) * options.temperature)
        self.intercept = variable([0.5])

    def labels(self, rows: pl.DataFrame) -> Labels:
        names = ("top_bid", "second_bid", "best_header_bid")
        prices = (rows.select(names).fill_null(0.0).to_numpy() / self._unit).clip(0, HIGHEST_PRICE)
        known = rows["top_bid"].is_not_null().to_numpy()
        return dict(
            zip((*names, "weight"), np.vstack([prices.T, known]).astype(np.float32), strict=True)
        )

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        spread, temperature = self.options.spread, self.options.temperature
        # The factor keeps the loss in median bids, so the priors do not depend on the temperature.
        return temperature * objective_loss(
            self._floor(embedded)[:, 0], spread / temperature, labels
        )

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        prices = (self.grid.prices / self._unit).astype(np.float32)
        top = closed(tf.cast(prices > self._floor(embedded), tf.float32))
        return tf.concat([top, tf.ones_like(top)], axis=1)

    def _floor(self, embedded: tf.Tensor) -> tf.Tensor:
        return tf.minimum(self._in_median_bids(embedded) / self.options.temperature, HIGHEST_PRICE)

    def _in_median_bids(self, embedded: tf.Tensor) -> tf.Tensor:
        return self.intercept + summed_shift(embedded)


class NetObjective(LinearObjective):
    """`ov-net`. Adds a small network to the linear floor."""

    Options = NetOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: NetOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        inputs = self.columns * (options.embedding_width + 1)
        self.layers = Perceptron(inputs, options.hidden_layers, [0.0], rng)

    def _in_median_bids(self, embedded: tf.Tensor) -> tf.Tensor:
        return super()._in_median_bids(embedded) + self.layers(flattened(embedded))


def objective_loss(floor: tf.Tensor, spread: float, labels: Tensors) -> tf.Tensor:
    """top bid - log E[exp(revenue(y))], for y ~ N(floor, spread²).

    Revenue is the second bid below it, y up to the top bid, and the header bid above that.
    """
    top, second = labels["top_bid"], labels["second_bid"]

    def below(price: tf.Tensor) -> tf.Tensor:
        return tf.math.erfc((floor - price) / (spread * 2**0.5)) / 2

    between = tf.nn.relu(below(top - spread**2) - below(second - spread**2))
    expected = (
        tf.exp(second) * below(second)
        + tf.exp(floor + spread**2 / 2) * between
        + tf.exp(labels["best_header_bid"]) * below(2 * floor - top)
    )
    return tf.reduce_mean(labels["weight"] * (top - tf.math.log(expected)))
