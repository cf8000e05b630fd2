"""Lower bounds of the top bid in first price: Kalra (2021), chapter 5.

The dissertation trains a network for each risk. Here the risks are heads of one network, kept in
order, and the curve runs through their bounds. Bounds are learned as log prices.
"""

from typing import ClassVar

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.settings.section import Positive, Probability
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.baselines.prices import (
    censoring_prices,
    closed,
    log_price,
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
)

# How far the curve runs on below the lowest bound and above the highest, in log price.
TAIL = 4.0
# The curve is a table with this many steps between two bounds, and this many in each tail.
STEPS, TAIL_STEPS = 128, 2048
LEAST_GAP = 0.01
STRATA = 8


class BoundOptions(TowerOptions):
    batch_size: PositiveInt = 256
    patience: PositiveInt = 3
    risks: tuple[Probability, ...] = Field(
        default=(0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9), min_length=1, max_length=32
    )
    """The network learns a lower bound for each of these."""
    sharpness: Positive = 5.0
    """How steeply the soft count of covered bids turns, for each unit of log price."""

    @field_validator("risks")
    @classmethod
    def _in_order(cls, risks: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(risks)))


class QualityOptions(BoundOptions):
    coverage_weight: Positive = 0.1
    """The weight of the penalty for too little coverage: the dissertation's λ."""


class QualityCoxOptions(QualityOptions):
    # Calibration restores the coverage that a gentle penalty gives up for steadier bounds.
    coverage_weight: Positive = 0.01
    cox_weight: NonNegativeFloat = 0.01
    """The weight of the Cox loss: the dissertation's μ."""
    caution: NonNegativeFloat = 2.0
    """Standard errors added to each calibrated failure rate, so that a risk is a limit and not an
    average."""


class LubeOptions(BoundOptions):
    penalty_growth: Positive = 5.0
    """How fast the penalty for too little coverage grows: the dissertation's η."""


class LowerBounds(Network):
    def __init__(
        self, data: Dataset, auction: Auction, options: BoundOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        risks, sales = options.risks, data.sample["price"].drop_nulls().to_numpy()
        start = np.quantile(log_price(self, sales), risks)
        gaps = np.log(np.expm1(np.diff(start).clip(0.05)))
        self._middle = len(risks) // 2
        outputs = np.r_[start[self._middle], gaps, 0.0]
        self.towers = Towers(data.vocabulary.columns, options, outputs, rng)
        self._risks = np.array(risks, np.float32)
        self._steps = np.r_[TAIL_STEPS, np.full(len(risks) - 1, STEPS), TAIL_STEPS]
        # The failure rate at each place that `_places` can give. At first, each head's own risk.
        tail = np.exp(-2 * np.linspace(0, TAIL, TAIL_STEPS + 1)[1:])
        between = np.interp(
            np.arange((len(risks) - 1) * STEPS + 1) / STEPS, range(len(risks)), risks
        )
        rates = np.r_[risks[0] * tail[::-1], between, 1 - (1 - risks[-1]) * tail]
        self.rates = tf.Variable(rates.astype(np.float32), trainable=False)

    def labels(self, rows: pl.DataFrame) -> Labels:
        sold, price = rows["sold"].to_numpy(), censoring_prices(rows)
        return {"sold": sold, "log_price": log_price(self, price)}

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        places = self._places(self._heads(embedded)[0], log_price(self, self.grid.prices)[None, :])
        return closed(tf.gather(self.rates, places))

    def _heads(self, embedded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The bounds, [rows, risks], and the log hazard ratio, [rows]."""
        outputs, shift, count = self.towers(embedded), summed_shift(embedded), len(self._risks)
        # Adds the gaps above the middle bound to it, and takes away those below.
        gaps, bounds = np.arange(count - 1)[:, None], np.arange(count)
        signs = (gaps < bounds).astype(np.float32) - (gaps < self._middle)
        sums = np.vstack([np.zeros(count), signs, np.zeros(count)]).astype(np.float32)
        spread = (softplus(outputs) + LEAST_GAP) @ sums
        return outputs[:, :1] + shift + spread, outputs[:, -1] - shift[:, 0]

    def _places(self, bounds: tf.Tensor, log_prices: np.ndarray) -> tf.Tensor:
        """How many steps each price is along its row's bounds, rounded up."""
        starts = tf.concat([bounds[:, :1] - TAIL, bounds], axis=1)
        ends = tf.concat([bounds, bounds[:, -1:] + TAIL], axis=1)
        shares = (log_prices[:, None, :] - starts[:, :, None]) / (ends - starts)[:, :, None]
        steps = tf.clip_by_value(shares, 0, 1) * self._steps[:, None].astype(np.float32)
        return tf.cast(tf.math.ceil(tf.reduce_sum(steps, axis=1) - 1e-3), tf.int32)


class Quality(LowerBounds):
    """`qd`: learns from sales alone."""

    Options: ClassVar[type[Hyperparameters]] = QualityOptions

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return self._quality(self._heads(embedded)[0], labels)

    def _quality(self, bounds: tf.Tensor, labels: Tensors) -> tf.Tensor:
        strength = self.options.coverage_weight * self.options.batch_size
        return quality_loss(bounds, labels, self._risks, strength, self.options.sharpness)


class QualityCox(Quality):
    """`qd-cox`: unsold rows teach the shared layers through a Cox loss, and calibrate the curve."""

    Options = QualityCoxOptions

    def __init__(
        self, data: Dataset, auction: Auction, options: QualityCoxOptions, rng: np.random.Generator
    ) -> None:
        require_unsold_rows(data)
        super().__init__(data, auction, options, rng)

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        bounds, hazard = self._heads(embedded)
        weight = self.options.cox_weight * self.options.batch_size
        return self._quality(bounds, labels) + weight * cox_loss(hazard, labels)

    def finish(self, data: Dataset) -> None:
        """Replace the heads' risks, which are among sales, by failure rates among all rows."""
        parts = []
        for rows in data.held_out.iter_slices(8192):
            bounds, _ = self._heads(self.embed(data.ids(rows)))
            header_bid = log_price(self, rows["best_header_bid"].fill_null(0).to_numpy())
            own = self._places(
                bounds, np.column_stack([self.labels(rows)["log_price"], header_bid])
            )
            parts.append((own[:, 0], own[:, 1], bounds[:, self._middle]))
        places, header_places, levels = map(np.concatenate, zip(*parts, strict=True))
        sold, size = data.held_out["sold"].to_numpy(), self.rates.shape[0]
        # Cheap impressions are censored more and their bounds overshoot more, so one estimate for
        # all would understate failures.
        strata = np.array_split(np.argsort(levels, kind="stable"), STRATA)
        below, variance = np.mean([share_below(places[s], sold[s], size) for s in strata], axis=0)
        cautious = below + self.options.caution * np.sqrt(variance / STRATA)
        rates = np.maximum.accumulate(cautious.clip(max=1))
        # A floor is never below the header bid, so a risk must leave room for those that it lifts.
        lifted = np.bincount(header_places, minlength=size) / len(header_places)
        self.rates.assign(
            rates * lifted.cumsum() + (rates * lifted)[::-1].cumsum()[::-1] - rates * lifted
        )


class Lube(LowerBounds):
    """`lube`: learns from sales alone."""

    Options = LubeOptions

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        bounds, options = self._heads(embedded)[0], self.options
        return lube_loss(bounds, labels, self._risks, options.penalty_growth, options.sharpness)


def quality_loss(
    bounds: tf.Tensor, labels: Tensors, risks: np.ndarray, strength: float, sharpness: float
) -> tf.Tensor:
    """Equation 5.5, where `strength` is lambda times n, as a mean over the risks."""
    covered, coverage = _coverage(bounds, labels, sharpness)
    width = -tf.reduce_sum(bounds * covered, 0) / tf.maximum(tf.reduce_sum(covered, 0), 1)
    penalty = strength / (risks * (1 - risks)) * tf.square(tf.nn.relu(1 - risks - coverage))
    return tf.reduce_mean(width + penalty)


def lube_loss(
    bounds: tf.Tensor, labels: Tensors, risks: np.ndarray, growth: float, sharpness: float
) -> tf.Tensor:
    """Equation 5.12 with the penalty added, and coverage softened so that it has a gradient.

    A bound earns nothing for passing its bid, or a one-sided width would have no limit.
    """
    sold = tf.cast(labels["sold"], tf.float32)[:, None]
    shortfall = 1 - risks - _coverage(bounds, labels, sharpness)[1]
    reached = tf.minimum(bounds, labels["log_price"][:, None])
    width = -tf.reduce_sum(reached * sold, 0) / tf.maximum(tf.reduce_sum(sold), 1)
    return tf.reduce_mean(width + tf.where(shortfall > 0, tf.exp(growth * shortfall), 0.0))


def cox_loss(hazard: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """Equation 5.8 over the number of rows. An unsold row is ranked against itself and the sales
    that reached its floor."""
    sold, falling = labels["sold"], -labels["log_price"]
    hazard -= tf.stop_gradient(tf.reduce_max(hazard))
    order = tf.argsort(falling)
    running = tf.cumsum(tf.gather(tf.where(sold, tf.exp(hazard), 0.0), order))
    last = tf.searchsorted(tf.gather(falling, order), falling, side="right") - 1
    terms = tf.math.log(tf.gather(running, last) + tf.exp(hazard) + 1e-30) - hazard
    return tf.reduce_mean(tf.where(sold, 0.0, terms))


def share_below(
    places: NDArray[np.int32], sold: NDArray[np.bool_], size: int
) -> tuple[Floats, Floats]:
    """P(the top bid's place < p) for each p, and Greenwood's variance of that estimate.

    An unsold row shows only its floor's place. That is left censoring, so this is Kaplan and
    Meier's estimate from the highest place down.
    """
    sales = np.bincount(places[sold], minlength=size)
    at_or_below = np.maximum(np.bincount(places, minlength=size).cumsum(), 1)
    below = np.cumprod((1 - sales / at_or_below)[::-1])[::-1]
    terms = sales / at_or_below / np.maximum(at_or_below - sales, 1)
    return below, below**2 * np.cumsum(terms[::-1])[::-1]


def _coverage(bounds: tf.Tensor, labels: Tensors, sharpness: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Which sales reach each bound, and a soft share of those that do."""
    sold = tf.cast(labels["sold"], tf.float32)[:, None]
    margin = labels["log_price"][:, None] - bounds
    # Counting misses leaves a batch with no sales fully covered.
    missed = tf.reduce_sum(sold * tf.sigmoid(-sharpness * margin), 0)
    return sold * tf.cast(margin >= 0, tf.float32), 1 - missed / tf.maximum(tf.reduce_sum(sold), 1)
