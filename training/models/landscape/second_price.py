"""The default model in second price: a few latent bidders, at a few latent price levels.

A log shows the top bid's curve only at the floors that were tried. Deriving both curves from the
same bidders lets every second bid teach the top bid too. The levels stand for the value that an
auction's bids share and that no field shows.
"""

import numpy as np
import polars as pl
import tensorflow as tf
from pydantic import Field

from floorcast.auction import Auction, BidFact, facts_from_price
from floorcast.model_store.manifest import Curve
from floorcast.pricing.table import outcomes_of
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.interpolation import neighbours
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
)

# Keeps one impossible row from ruling the loss, and is above float32's noise near 1.
LEAST_LIKELIHOOD = 1e-6
# Stands in for infinity at both ends of the grid.
FAR = 200.0


class SecondPriceOptions(Hyperparameters):
    prices: int = Field(default=80, ge=24, le=256)
    bidders: int = Field(default=4, ge=2, le=12)
    """The number of latent bidders."""
    levels: int = Field(default=4, ge=1, le=12)
    """The number of latent price levels."""


class SecondPriceLandscape(Network):
    """Each bidder joins with some chance and bids log-logistically on a stretched price axis.

    The stretch is learned for each impression. It is what makes bids pile up on round prices.
    """

    Options = SecondPriceOptions
    curves = (Curve.TOP, Curve.SECOND)
    supports_revenue = True
    calibrated = True

    def __init__(
        self, data: Dataset, auction: Auction, options: SecondPriceOptions, rng: np.random.Generator
    ) -> None:
        super().__init__(data, auction, options, rng)
        self._truncated, self.rejected = data.wins_only, RejectedBids(data.sample)
        self._has_top_bids = data.sample["top_bid"].count() > 0
        smooth, bidders, levels = self.grid.smooth_log_prices, options.bidders, options.levels
        middle = int(np.abs(smooth - self.median_log_bid).argmin())
        # Sums the widths of the bins between the middle of the grid and each price.
        bins, prices = np.arange(len(smooth) - 1)[:, None], np.arange(len(smooth))
        signs = (bins < prices).astype(float) - (bins < middle)
        self._distances = tf.constant(np.diff(smooth)[:, None] * signs, tf.float32)
        self._ends = tf.constant(np.r_[-FAR, np.zeros(len(smooth) - 2), FAR], tf.float32)
        nodes, weights = np.polynomial.hermite_e.hermegauss(levels)
        self._level_nodes = tf.constant(nodes, tf.float32)
        start = [
            np.zeros(len(smooth) - 1),  # how much each bin is stretched
            np.linspace(0.5, -0.5, bidders),  # each bidder's median log bid
            np.full(bidders, 1.0),  # its precision
            np.linspace(-0.5, 1.5, bidders),  # its log odds of joining
            np.log(weights),  # the levels' weights
            np.full(1, -0.5),  # their spread
        ]
        self._sizes = [len(part) for part in start]
        inputs = self.columns * (options.embedding_width + 1)
        self.layers = Perceptron(inputs, options.hidden_layers, np.concatenate(start), rng)

    def labels(self, rows: pl.DataFrame) -> Labels:
        """Each likelihood is upper(high) - lower(low), on the top or the second bid's curve."""
        outcomes, grid = outcomes_of(rows), self.grid
        facts, prices = facts_from_price(self.auction, outcomes)
        rejected = shows_rejected_bid(outcomes)
        facts[rejected], prices[rejected] = BidFact.TOP_AT, outcomes.top_bid[rejected]
        bins = grid.bin_of(grid.tick_down(prices))
        exact = (facts == BidFact.TOP_AT) | (facts == BidFact.SECOND_AT)
        reached = grid.place(np.minimum(grid.tick_up(prices), grid.ticks[-1] - 1))
        passed = grid.place(grid.tick_down(prices) + 1)
        places = [
            np.where(exact, bins, np.where(facts == BidFact.TOP_BELOW, 0, reached)),
            np.where(exact, bins + 1, np.where(facts == BidFact.TOP_BELOW, reached, passed)),
        ]
        if self._truncated or self._has_top_bids:
            places.append(grid.place(grid.tick_up(outcomes.floor)))
        if self._has_top_bids:
            top_bins = grid.bin_of(grid.tick_down(np.nan_to_num(outcomes.top_bid)))
            places += [top_bins, top_bins + 1]
        return {
            "places": np.stack(places, axis=1).astype(np.float32),
            "fact": facts.astype(np.int32),
            "rejected": rejected,
            "has_top_bid": (outcomes.top_bid > 0) & outcomes.sold & (facts != BidFact.TOP_AT),
        }

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        axis, *bidders = self._describe(embedded)
        below, share = neighbours(labels["places"], len(self.grid))
        at_knots = tf.gather(axis, tf.concat([below, below + 1], axis=1), batch_dims=1)
        top, second = (
            low + share * (high - low)
            for low, high in (
                tf.split(each, 2, axis=1) for each in order_curves(at_knots, *bidders)
            )
        )
        logged = self.rejected.share_logged()
        likelihood = censored_likelihood(top, second, labels["fact"], logged)
        likelihood *= tf.where(labels["rejected"], logged, 1.0)
        if self._truncated:
            likelihood = given_a_sale(likelihood, 1 - top[:, 2])
        loss = -tf.math.log(likelihood + LEAST_LIKELIHOOD)
        if self._has_top_bids:
            # The first term has already counted the sale.
            of_top = given_a_sale(tf.nn.relu(top[:, -1] - top[:, -2]), 1 - top[:, 2])
            loss -= tf.where(labels["has_top_bid"], tf.math.log(of_top + LEAST_LIKELIHOOD), 0.0)
        return tf.reduce_mean(loss)

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        return tf.stack(order_curves(*self._describe(embedded)), axis=1)

    def _describe(self, embedded: tf.Tensor) -> tuple[tf.Tensor, ...]:
        stretch, median, precision, join, weight, spread = tf.split(
            self.layers(flattened(embedded)), self._sizes, axis=1
        )
        axis = tf.exp(tf.minimum(stretch, 5.0)) @ self._distances + self._ends
        levels = summed_shift(embedded) + 2 * tf.sigmoid(spread - 1) * self._level_nodes
        precision = 0.5 + 20 * tf.sigmoid(precision - 3)
        return axis, median, precision, tf.sigmoid(join), levels, tf.nn.softmax(weight)


def order_curves(
    axis: tf.Tensor,
    median: tf.Tensor,
    precision: tf.Tensor,
    join: tf.Tensor,
    levels: tf.Tensor,
    weights: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """P(no bidder reaches a price) and P(at most one does), averaged over the levels.

    `axis` is [rows, prices]; `levels` and `weights` are [rows, levels]; the rest [rows, bidders].
    """
    distance = levels[:, :, None] - axis[:, None, :]
    bidders = (
        tf.split(each[:, :, None], each.shape[1], axis=1) for each in (median, precision, join)
    )
    first, *others = (
        chance * tf.sigmoid((distance + centre) * sharpness)
        for centre, sharpness, chance in zip(*bidders, strict=True)
    )
    # Not a loop from (1, 1): LiteRT's converter folds `0 * tensor` into a constant with no rows.
    none, at_most_one = 1 - first, 1.0
    for reaches in others:
        at_most_one -= (at_most_one - none) * reaches
        none -= none * reaches
    return tuple(tf.reduce_sum(each * weights[:, :, None], axis=1) for each in (none, at_most_one))


def censored_likelihood(
    top: tf.Tensor, second: tf.Tensor, fact: tf.Tensor, logged: tf.Tensor
) -> tf.Tensor:
    """From both curves at a lower and an upper place, which are their first two columns.

    Top bid seen: F1(upper) - F1(lower). Sold at the floor: F2(upper) - F1(lower). Second bid seen:
    F2(upper) - F2(lower). Unsold: F1(upper), less the `logged` share of its bids, from F1(0) up.
    """
    upper = tf.where(fact <= int(BidFact.TOP_AT), top[:, 1], second[:, 1])
    lower = tf.where(fact == int(BidFact.SECOND_AT), second[:, 0], top[:, 0])
    unsold = upper - logged * (upper - lower)
    return tf.nn.relu(tf.where(fact == int(BidFact.TOP_BELOW), unsold, upper - lower))
