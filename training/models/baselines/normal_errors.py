"""The first-price baselines that take log prices to be normal: Kalra (2021), section 5.3.4.

Both learn from sales alone.
"""

import numpy as np
import polars as pl
import tensorflow as tf
from pydantic import Field

from floorcast.auction import Auction
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.baselines.prices import (
    closed,
    log_price,
    softplus,
)
from floorcast.training.models.baselines.towers import TowerOptions, Towers
from floorcast.training.models.network import Labels, Network, Tensors, summed_shift

LEAST_SPREAD = 0.02


class BootstrapOptions(TowerOptions):
    members: int = Field(default=5, ge=2, le=20)
    """The number of networks in the ensemble."""


class NormalErrors(Network):
    def labels(self, rows: pl.DataFrame) -> Labels:
        return {
            "weight": rows["sold"].to_numpy().astype(np.float32),
            "log_price": log_price(self, rows["price"].fill_null(0.0).to_numpy()),
        }

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        mean, variance = self._moments(embedded)
        distance = log_price(self, self.grid.prices) - mean[:, None]
        return closed(normal_curve(distance * tf.math.rsqrt(variance)[:, None]))

    def _moments(self, embedded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        raise NotImplementedError


class MeanVariance(NormalErrors):
    """`mve`: one network gives the mean and the variance."""

    Options = TowerOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: TowerOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        self.towers = Towers(data.vocabulary.columns, options, [0.0, 0.0], rng)

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return normal_loss(*self._moments(embedded), labels)

    def _moments(self, embedded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self.towers(embedded)
        return outputs[:, 0] + summed_shift(embedded)[:, 0], _variance(outputs[:, 1])


class Bootstrap(NormalErrors):
    """`bootstrap`: each member fits the mean to its own resample, and one more network the noise.

    Each of them owns a slice of every embedding.
    """

    Options = BootstrapOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: BootstrapOptions, rng: np.random.Generator
    ) -> None:
        width = (options.members + 1) * (options.embedding_width + 1) - 1
        super().__init__(data, auction, options.model_copy(update={"embedding_width": width}), rng)
        columns = data.vocabulary.columns
        self.towers = [Towers(columns, options, [0.0], rng) for _ in range(options.members + 1)]
        self._resamples = rng.poisson(1, (1 << 16, options.members)).astype(np.float32)

    def labels(self, rows: pl.DataFrame) -> Labels:
        # A row is drawn equally often in every epoch.
        draws = self._resamples[rows.hash_rows().to_numpy() % len(self._resamples)]
        return super().labels(rows) | {"draws": draws}

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return bootstrap_loss(*self._outputs(embedded), labels)

    def _moments(self, embedded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return ensemble_moments(*self._outputs(embedded))

    def _outputs(self, embedded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        slices = tf.split(embedded, len(self.towers), axis=2)
        *means, noise = (
            towers(own) + summed_shift(own) for towers, own in zip(self.towers, slices, strict=True)
        )
        return tf.concat(means, axis=1), _variance(noise[:, 0])


def normal_loss(mean: tf.Tensor, variance: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """The negative log density of each sale's log price."""
    terms = tf.math.log(2 * np.pi * variance) + tf.square(labels["log_price"] - mean) / variance
    return tf.reduce_mean(labels["weight"] * terms) / 2


def bootstrap_loss(means: tf.Tensor, noise: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """Each member's squared error on its resample, and the likelihood that fits the noise."""
    errors = labels["draws"] * tf.square(labels["log_price"][:, None] - means)
    members = tf.reduce_mean(labels["weight"] * tf.reduce_sum(errors, axis=1))
    return members + normal_loss(*ensemble_moments(tf.stop_gradient(means), noise), labels)


def ensemble_moments(means: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The members' mean, and their sample variance plus the noise: equation 5.11."""
    mean = tf.reduce_mean(means, axis=1)
    return mean, tf.reduce_sum(tf.square(means - mean[:, None]), 1) / (means.shape[1] - 1) + noise


def normal_curve(z: tf.Tensor) -> tf.Tensor:
    """The normal distribution function to within 0.0002, since LiteRT has no erf."""
    return tf.sigmoid(1.5976 * z * (1 + 0.04417 * tf.square(z)))


def _variance(output: tf.Tensor) -> tf.Tensor:
    return tf.square(softplus(output) + LEAST_SPREAD)
