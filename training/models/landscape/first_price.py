"""The default model in first price: a distribution of the top bid over the bins of the grid."""

from typing import Literal

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.auction import Auction
from floorcast.measurement.explored import FEWEST_ROWS
from floorcast.pricing.table import outcomes_of
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.interpolation import interpolate
from floorcast.training.models.landscape import lifted_bids
from floorcast.training.models.landscape.rejected_bids import RejectedBids, shows_rejected_bid
from floorcast.training.models.network import (
    Hyperparameters,
    Labels,
    Network,
    Perceptron,
    Tensors,
    flattened,
    given_a_sale,
    summed_shift,
    variable,
)

LEAST_LIKELIHOOD = 1e-7
# Below this share of lifted sales, a sale's price can be taken for the bid that it would have been.
NOTABLE_LIFT = 0.01


class FirstPriceOptions(Hyperparameters):
    response: Literal["auto", "on", "off"] = "auto"
    """Which rows teach how often a bid is lifted to meet the floor: explored ones (`"auto"`), all
    (`"on"`) or none (`"off"`)."""


class FirstPriceLandscape(Network):
    """A heavy-tailed bump in log price, plus a learned logit for each bin, plus "no bid".

    Where bidders respond to floors, this is the bid that they would make with no floor.
    """

    Options = FirstPriceOptions
    supports_revenue = True
    calibrated = True

    def __init__(
        self, data: Dataset, auction: Auction, options: FirstPriceOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        self._truncated, self.rejected = data.wins_only, RejectedBids(data.sample)
        self._lifted_share = 0.0
        smooth = self.grid.smooth_log_prices
        self._centres = tf.constant(
            (smooth[1:] + smooth[:-1]) / 2 - self.median_log_bid, tf.float32
        )
        # Sums the chance of no bid and of each bin into the chance of a bid below each price.
        self._cumulate = tf.constant(np.triu(np.ones((len(smooth), len(smooth)))), tf.float32)
        start = np.r_[np.log(np.diff(smooth)), 0.0, 0.0, -3.5]
        inputs = self.columns * (options.embedding_width + 1)
        self.layers = Perceptron(inputs, options.hidden_layers, start, rng)
        self.lift = variable(lifted_bids.START) if self._learns_lift(data) else None

    def _learns_lift(self, data: Dataset) -> bool:
        explored = data.sample["explored"].sum() >= FEWEST_ROWS
        wanted = self.options.response == "on" or (self.options.response == "auto" and explored)
        return wanted and not data.wins_only

    def rows_for_grid(self, data: Dataset) -> pl.DataFrame:
        """Bids that were lifted to a static floor would look like a pile-up."""
        if not self._learns_lift(data):
            return data.sample
        most = max(data.sample.height // 1000, 50)
        return data.sample.filter(
            (pl.int_range(pl.len()).over("floor") < most) | (pl.col("floor") == 0)
        )

    def labels(self, rows: pl.DataFrame) -> Labels:
        outcomes, grid = outcomes_of(rows), self.grid
        rejected = shows_rejected_bid(outcomes)
        bids = np.nan_to_num(np.where(rejected, outcomes.top_bid, outcomes.price))
        labels = {
            "sold": outcomes.sold[:, None],
            "rejected": rejected[:, None],
            "bin": grid.bin_of(grid.tick_down(bids))[:, None],
            "floor": grid.place(grid.tick_up(outcomes.floor))[:, None],
        }
        if self.lift is None:
            return labels
        random = rows["explored"].to_numpy() | (self.options.response == "on")
        return labels | lifted_bids.labels(grid, outcomes) | {"random": random[:, None]}

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """Sold: the mass of the price's bin, or of being lifted to it. Unsold: F1(floor)."""
        masses = self._masses(embedded)
        # Masks in place of look-ups: XLA fuses them, and their gradients, into single passes.
        bins = np.arange(-1, len(self.grid) - 1, dtype=np.float32)
        below_floor = tf.clip_by_value(labels["floor"] - bins, 0, 1)
        at_price = tf.cast(tf.cast(labels["bin"], tf.float32) == bins, tf.float32)
        logged = self.rejected.share_logged() * (bins >= 0).astype(np.float32)
        unsold = tf.where(labels["rejected"], logged * at_price, (1 - logged) * below_floor)
        sold = at_price
        if self.lift is not None:
            lifted = lifted_bids.lift_chance(self.lift, self.grid, labels["log_floor"])
            landed = lifted_bids.landing_chance(self.lift, labels)[:, None]
            # At a floor that was not random, a lift cannot be told from the impression's own bids.
            lifted, landed = (
                tf.where(labels["random"], each, tf.stop_gradient(each))
                for each in (lifted, landed)
            )
            sold, unsold = sold + below_floor * lifted * landed, unsold * (1 - lifted)
        likelihood = tf.reduce_sum(masses * tf.where(labels["sold"], sold, unsold), axis=1)
        if self._truncated:
            likelihood = given_a_sale(likelihood, tf.reduce_sum(masses * (1 - below_floor), axis=1))
        return -tf.reduce_mean(tf.math.log(likelihood + LEAST_LIKELIHOOD))

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._masses(embedded) @ self._to_failure(), [-1, 1, len(self.grid)])

    def finish(self, data: Dataset) -> None:
        if self.lift is not None:
            rows = data.sample.head(8192)
            lifted = self._masses(self.embed(data.ids(rows))) @ (
                self._cumulate - self._to_failure()
            )
            place = self.grid.place(self.grid.tick_up(rows["floor"].to_numpy()))
            self._lifted_share = float(interpolate(lifted, place[:, None]).numpy().mean())

    @property
    def lifts_bids(self) -> bool:
        return self._lifted_share >= NOTABLE_LIFT

    def _to_failure(self) -> tf.Tensor:
        if self.lift is None:
            return self._cumulate
        with tf.init_scope():
            return lifted_bids.failure_matrix(self.lift, self.grid)

    def _masses(self, embedded: tf.Tensor) -> tf.Tensor:
        """[rows, 1 + bins]: the chance of no bid, and of a top bid in each bin."""
        logits, centre, precision, no_bid = tf.split(
            self.layers(flattened(embedded)), [len(self.grid) - 1, 1, 1, 1], axis=1
        )
        distance = (self._centres - centre - summed_shift(embedded)) * 8 * tf.sigmoid(precision - 1)
        no_bid = tf.sigmoid(no_bid)
        bids = tf.nn.softmax(logits - tf.sqrt(1 + tf.square(distance)))
        return tf.concat([no_bid, (1 - no_bid) * bids], axis=1)
