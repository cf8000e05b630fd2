"""Parametric survival models of the top bid in second price: Kalra (2021), chapters 3 and 4.

A sale counts as a top bid above its price. That censoring is informative, since the price is the
second bid, and these models keep the bias that follows.
"""

from typing import Literal

import numpy as np
import polars as pl
import tensorflow as tf
from pydantic import Field, NonNegativeFloat, PositiveInt

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.settings.section import Positive
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.baselines.prices import (
    censoring_prices,
    closed,
    require_unsold_rows,
    softplus,
)
from floorcast.training.models.baselines.towers import TowerOptions, Towers
from floorcast.training.models.network import (
    Hyperparameters,
    Labels,
    Network,
    Tensors,
    summed_shift,
    variable,
)

Distribution = Literal["weibull", "exponential", "log-logistic"]

# Stands in for a price or a scale of zero, in units of the median bid.
LEAST = 1e-6
# Softplus is 1 here.
START = float(np.log(np.e - 1))
# Lets the shape and the unit of the scale, which all rows share, settle sooner than other weights.
SHARED_SPEED = 5.0


class SurvivalOptions(Hyperparameters):
    embedding_width: int = Field(default=1, ge=1, le=512)
    distribution: Distribution = "weibull"
    """The family of the top bid's distribution."""
    shape: Positive | None = None
    """Holds the distribution's shape fixed. By default it is learned. The exponential has none."""
    price_weighted: bool = True
    """Whether each row is weighted by its price, or its floor."""
    unsold_header_weight: NonNegativeFloat = 0.0
    """The weight of an unsold row's lowest header bid: the dissertation's λ3."""
    sold_header_weight: NonNegativeFloat = 0.0
    """The weight of a sold row's highest header bid: the dissertation's λ4."""


class FactorisedOptions(SurvivalOptions):
    embedding_width: int = Field(default=16, ge=1, le=512)


class HeaderOptions(FactorisedOptions):
    unsold_header_weight: NonNegativeFloat = 0.01
    sold_header_weight: NonNegativeFloat = 0.01


class DeepOptions(HeaderOptions, TowerOptions):
    hidden_layers: tuple[PositiveInt, ...] = (64, 32, 16)


class Survival(Network):
    """`ps`: the scale is the softplus of a sum of one weight for each field's value."""

    Options = SurvivalOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: SurvivalOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        require_unsold_rows(data)
        self._median_bid = np.exp(self.median_log_bid)
        self._mean_price = max(censoring_prices(data.sample).mean(), LEAST)
        self.shared = variable([0.0, 0.0])

    def labels(self, rows: pl.DataFrame) -> Labels:
        sold, price = rows["sold"].to_numpy(), censoring_prices(rows)
        lowest, highest, top = (
            rows[name].to_numpy() for name in ("lowest_header_bid", "best_header_bid", "top_bid")
        )
        options, seen = self.options, sold & (top > 0)
        header_weight = np.where(
            sold,
            options.sold_header_weight * (highest > price),
            options.unsold_header_weight * (lowest < price),
        )
        weight = price / self._mean_price if options.price_weighted else price > 0
        prices = np.column_stack([np.where(seen, top, price), np.where(sold, highest, lowest)])
        return {
            "sold": sold,
            "seen": seen,
            "log_prices": self._relative(np.nan_to_num(prices)),
            "weight": weight.astype(np.float32),
            "header_weight": header_weight.astype(np.float32),
        }

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return survival_loss(
            self.options.distribution, self._log_scale(embedded), self.shape, labels
        )

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        odds = self.shape * (self._relative(self.grid.prices) - self._log_scale(embedded))
        _, log_survival, _ = log_curves(self.options.distribution, odds)
        return closed(1 - tf.exp(log_survival))

    @property
    def shape(self) -> tf.Tensor:
        fixed = 1.0 if self.options.distribution == "exponential" else self.options.shape
        return tf.constant(fixed) if fixed else tf.exp(SHARED_SPEED * self.shared[0])

    def _score(self, embedded: tf.Tensor) -> tf.Tensor:
        return summed_shift(embedded)

    def _log_scale(self, embedded: tf.Tensor) -> tf.Tensor:
        scale = softplus(START + self._score(embedded)) + LEAST
        return tf.math.log(scale) + SHARED_SPEED * self.shared[1]

    def _relative(self, prices: Floats) -> np.ndarray:
        return np.asarray(np.log(np.maximum(prices / self._median_bid, LEAST)), np.float32)


class FactorisedSurvival(Survival):
    """`ps-f`: adds the dot product of each pair of embeddings."""

    Options = FactorisedOptions

    def _score(self, embedded: tf.Tensor) -> tf.Tensor:
        return summed_shift(embedded) + pairwise_products(embedded[:, :, :-1])


class HeaderSurvival(FactorisedSurvival):
    """`ps-fhb`: turns header-bid regularisation on."""

    Options = HeaderOptions


class DeepSurvival(Survival):
    """`ps-nhb`: a deep network in place of the pairs."""

    Options = DeepOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: DeepOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        self.towers = Towers(data.vocabulary.columns, options, [0.0], rng)

    def _score(self, embedded: tf.Tensor) -> tf.Tensor:
        return summed_shift(embedded) + self.towers(embedded)


def survival_loss(
    distribution: Distribution, log_scale: tf.Tensor, shape: tf.Tensor, labels: Tensors
) -> tf.Tensor:
    """Equation 3.8, without the L2 terms, which the optimizer applies.

    Unsold: F(floor), and loosely 1 - F(lowest header bid). Sold: 1 - F(price), or the density of
    the log top bid where it was seen, and loosely F(highest header bid).
    """
    below, above, density = log_curves(distribution, shape * (labels["log_prices"] - log_scale))
    sale = tf.where(labels["seen"], density[:, 0] + tf.math.log(shape), above[:, 0])
    outcome = tf.where(labels["sold"], sale, below[:, 0])
    header = tf.where(labels["sold"], below[:, 1], above[:, 1])
    return -tf.reduce_mean(labels["weight"] * (outcome + labels["header_weight"] * header))


def log_curves(distribution: Distribution, z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """log F, log (1 - F) and log dF/dz, where z is shape * log(price / scale)."""
    if distribution == "log-logistic":
        below, above = -softplus(-z), -softplus(z)
        return below, above, below + above
    # Past this, the hazard grows in a straight line, so that no one row can wreck a step.
    hazard = tf.exp(tf.minimum(z, 4.0)) * (1 + tf.nn.relu(z - 4.0))
    below = tf.where(z < -10, z, tf.math.log(-tf.math.expm1(-tf.maximum(hazard, 1e-5))))
    return below, -hazard, z - hazard


def pairwise_products(vectors: tf.Tensor) -> tf.Tensor:
    """[rows, 1] from [rows, fields, width], in time linear in the fields."""
    doubled = tf.square(tf.reduce_sum(vectors, axis=1)) - tf.reduce_sum(tf.square(vectors), axis=1)
    return tf.reduce_sum(doubled, axis=1, keepdims=True) / 2
