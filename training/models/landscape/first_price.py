"""The default model in first price: a distribution of the top bid over the bins of the grid."""

from typing import Literal, Self

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.auction import Auction
from floorcast.model_store.manifest import Curve
from floorcast.pricing.table import outcomes_of
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.interpolation import interpolate
from floorcast.training.models.landscape import response
from floorcast.training.models.landscape.rejected_bids import RejectedBids, shows_rejected_bid
from floorcast.training.models.network import (
    FAST_WEIGHT,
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


class FirstPriceOptions(Hyperparameters):
    # Whether bidders raise their bids to meet a floor. "auto" tests the log for it.
    response: Literal["auto", "on", "off"] = "auto"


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
        self._responds = options.response == "on"
        smooth = self.grid.smooth_log_prices
        self._centres = tf.constant(
            (smooth[1:] + smooth[:-1]) / 2 - self.median_log_bid, tf.float32
        )
        # Sums the chance of no bid and of each bin into the chance of a bid below each price.
        self._cumulate = tf.constant(np.triu(np.ones((len(smooth), len(smooth)))), tf.float32)
        start = np.r_[np.log(np.diff(smooth)), 0.0, 0.0, -3.5]
        inputs = self.columns * (options.embedding_width + 1)
        self.layers = Perceptron(inputs, options.hidden_layers, start, rng)
        if self._responds:
            self._usual_floors = response.usual_floors(data.sample)
            self.curves = (Curve.TOP, Curve.REVENUE)
            self.supported_range = self.floors_tried
            self.style_logits = variable(np.log(response.STARTING_SHARES) / FAST_WEIGHT)

    def rows_for_grid(self, sample: pl.DataFrame) -> pl.DataFrame:
        return response.evened_out(sample) if self.options.response == "on" else sample

    def labels(self, rows: pl.DataFrame) -> Labels:
        outcomes, grid = outcomes_of(rows), self.grid
        if self._responds:
            usual = np.isin(outcomes.floor, self._usual_floors)[:, None]
            return response.labels(grid, outcomes) | {"usual_floor": usual}
        rejected = shows_rejected_bid(outcomes)
        bids = np.nan_to_num(np.where(rejected, outcomes.top_bid, outcomes.price))
        return {
            "sold": outcomes.sold[:, None],
            "rejected": rejected[:, None],
            "bin": grid.bin_of(grid.tick_down(bids))[:, None],
            "floor": grid.place(grid.tick_up(outcomes.floor))[:, None],
        }

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """Sold: the mass of the price's bin. Unsold: F1(floor)."""
        masses = self._masses(embedded)
        if self._responds:
            by_style = response.likelihoods(masses, masses @ self._cumulate, labels)
            # At a usual floor, a response cannot be told from the impression's own bids.
            shares = self._style_shares()
            shares = tf.where(labels["usual_floor"], tf.stop_gradient(shares), shares)
            likelihood = tf.reduce_sum(by_style * shares, axis=1)
            return -tf.reduce_mean(tf.math.log(likelihood + LEAST_LIKELIHOOD))
        # Masks in place of look-ups: XLA fuses them, and their gradients, into single passes.
        bins = np.arange(-1, len(self.grid) - 1, dtype=np.float32)
        below_floor = tf.clip_by_value(labels["floor"] - bins, 0, 1)
        at_price = tf.cast(tf.cast(labels["bin"], tf.float32) == bins, tf.float32)
        logged = self.rejected.share_logged() * (bins >= 0).astype(np.float32)
        unsold = tf.where(labels["rejected"], logged * at_price, (1 - logged) * below_floor)
        seen = tf.where(labels["sold"], at_price, unsold)
        likelihood = tf.reduce_sum(masses * seen, axis=1)
        if self._truncated:
            likelihood = given_a_sale(likelihood, tf.reduce_sum(masses * (1 - below_floor), axis=1))
        return -tf.reduce_mean(tf.math.log(likelihood + LEAST_LIKELIHOOD))

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        to_curves = self._cumulate
        if self._responds:
            with tf.init_scope():
                to_curves = response.curve_matrix(self.grid, self._style_shares().numpy())
        return tf.reshape(
            self._masses(embedded) @ to_curves, [-1, len(self.curves), len(self.grid)]
        )

    def successor(self, data: Dataset, rng: np.random.Generator) -> Self | None:
        """A network of responding bidders, if bids seem to follow the floors."""
        if self.options.response != "auto" or data.wins_only:
            return None
        ranks = []
        for rows in data.sample.iter_slices(8192):
            sold, tick = rows["sold"].to_numpy(), self.grid.tick_down(rows["price"].fill_null(0))
            floor = self.grid.tick_up(rows["floor"])
            places = self.grid.place(np.where(sold, [tick, tick + 1], floor).T)
            below = interpolate(self.predict(self.embed(data.ids(rows)))[:, 0], places).numpy()
            ranks.append(below * np.column_stack([sold, np.ones(len(sold))]))
        if not response.is_suspected(data.sample, *np.concatenate(ranks).T):
            return None
        options = self.options.model_copy(update={"response": "on"})
        return type(self)(data, self.auction, options, rng)

    def is_convincing(self) -> bool:
        return not self._responds or 1 - float(self._style_shares()[0]) >= response.LEAST_SHARE

    def _masses(self, embedded: tf.Tensor) -> tf.Tensor:
        """[rows, 1 + bins]: the chance of no bid, and of a top bid in each bin."""
        logits, centre, precision, no_bid = tf.split(
            self.layers(flattened(embedded)), [len(self.grid) - 1, 1, 1, 1], axis=1
        )
        distance = (self._centres - centre - summed_shift(embedded)) * 8 * tf.sigmoid(precision - 1)
        no_bid = tf.sigmoid(no_bid)
        bids = tf.nn.softmax(logits - tf.sqrt(1 + tf.square(distance)))
        return tf.concat([no_bid, (1 - no_bid) * bids], axis=1)

    def _style_shares(self) -> tf.Tensor:
        return tf.nn.softmax(FAST_WEIGHT * self.style_logits)
