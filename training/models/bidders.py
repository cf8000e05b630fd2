"""The network behind a floor for each bidder. model_store/bidders.py describes the model."""

import math

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.auction import MOST_BIDDERS, Auction
from floorcast.logs.bids import entries_of
from floorcast.measurement.bidder_response import other_draws
from floorcast.model_store.bidders import LEVEL_WEIGHTS, LEVELS, Evidence
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.bid_likelihood import BANDS, Bids, likelihood, paired_score
from floorcast.training.models.network import (
    FAST_WEIGHT,
    Hyperparameters,
    Labels,
    Network,
    Perceptron,
    Tensors,
    flattened,
    summed_shift,
    variable,
)

FEWEST_BIDS = 100
LEAST_LIKELIHOOD, LEAST_SCALE, LEAST_FLOOR = 1e-6, 0.04, 1e-6
# A priori, how much wider than each band its source may be, in logs. A floor changes the bids that
# are near it, and what noise did to the others would count for much more money.
WIDENING = np.array([0.3, 0.15, 0.12, 0.1, 0.1, 0.1, 0.08, 0.06, 0.03, 0.02], np.float32)
# A source may be a little narrower too, or noise could only ever add to the promised gain.
NARROWING = 0.6 * np.minimum(WIDENING, BANDS / 2)
MOST_SKEW = 0.7
# No bid is lifted past its value, and few bidders shade by more than this, in logs. Where every
# floor tried was high, bids would otherwise pass for far lower ones that were lifted.
MOST_LIFT = 0.9
# A compiled step needs fixed shapes, so at most this share of its rows teach the response.
PAIRED_SHARE = 0.25


def frequent_bidders(sample: pl.DataFrame) -> list[str]:
    """Those with enough bids to learn from, most first."""
    counts = entries_of(sample["bids"]).drop_nulls("price")["bidder"].value_counts()
    counts = counts.filter(pl.col("count") >= FEWEST_BIDS)
    counts = counts.sort("count", "bidder", descending=[True, False])
    return counts["bidder"].head(MOST_BIDDERS).to_list()


class BidderNetwork(Network):
    """`findings` has each bidder to learn. A floor does to it only what they do not rule out."""

    def __init__(
        self,
        data: Dataset,
        findings: pl.DataFrame,
        options: Hyperparameters,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(data, Auction.FIRST, options, rng)
        self.names, self.evidence = findings["bidder"], findings["evidence"].to_numpy()
        self._rows, self._rng, count = data.rows, rng, findings.height
        self._lifts = (self.evidence == Evidence.RESPONDS).astype(np.float32)[:, None]
        self._withdraws = findings[["withdraws"]].to_numpy().astype(np.float32)
        entries = self.entries(data.sample)
        self._width = int(entries["row"].unique_counts().to_numpy().max())
        usual = entries.group_by("slot").agg(
            pl.col("price").log().median(), bids=pl.col("price").is_not_null().mean()
        )
        _, median, bids = usual.sort("slot").to_numpy().T
        joins = np.clip(1.3 * bids, 0.001, 0.9)
        # Each bidder's median log bid and log odds of joining; the price level; its hidden spread.
        start = np.r_[median - 0.2, np.log(joins / (1 - joins)), 0, 0]
        inputs = self.columns * (options.embedding_width + 1)
        self.layers = Perceptron(inputs, options.hidden_layers, start, rng)
        # How far each bidder's bids, and its joining, follow the price level.
        self.loadings = variable(np.array([np.ones(count), np.zeros(count)]) / FAST_WEIGHT)
        self.log_scales = variable(np.full(count, -1.5 / FAST_WEIGHT))
        self.skewing = variable(np.zeros(count))
        self.widening = variable(np.zeros((count, len(BANDS))))
        self.withdrawal = variable(np.zeros((count, 2)))

    def entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of the bidders that it knows, each with the bidder's `slot` in the output."""
        slot = pl.col("bidder").cast(pl.Enum(self.names), strict=False).to_physical()
        return entries_of(rows["bids"]).with_columns(slot=slot.cast(pl.Int32)).drop_nulls("slot")

    def labels(self, rows: pl.DataFrame) -> Labels:
        entries = self.entries(rows)
        row, floor = entries["row"].to_numpy(), pl.col("floor").clip(LEAST_FLOOR)
        counts = np.bincount(row, minlength=rows.height)
        place = np.arange(len(row)) - np.repeat(counts.cumsum() - counts, counts)
        fits = place < self._width
        entries = entries.with_columns(
            header_bid=rows["best_header_bid"].fill_null(0.0).gather(row)
        )
        other = other_draws(entries, self._rng).clip(LEAST_FLOOR)
        columns = entries.select(
            "slot",
            asked=True,
            made=pl.col("price").is_not_null(),
            floor=floor.log().cast(pl.Float32),
            above=(pl.col("price") / floor).log().clip(0).fill_null(0).cast(pl.Float32),
            other=(pl.lit(other) / floor).log().cast(pl.Float32),
        ).filter(fits)
        labels, cells = {}, (row.astype(np.intp) * self._width + place)[fits]
        for column in columns:
            values = column.to_numpy()
            labels[column.name] = np.zeros((rows.height, self._width), values.dtype)
            labels[column.name].ravel()[cells] = values
        return labels

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """The likelihood teaches the bids alone, and pairs of random floors the response alone."""
        slot, response = labels["slot"], tf.concat(self.response(), axis=1)
        median, join = self._of_entries(embedded, slot)
        spreads = (tf.gather(each, slot)[:, None] for each in self.spreads())
        bids = Bids(labels["floor"][:, None] - median, join, *spreads)
        chances = likelihood(bids, tf.gather(tf.stop_gradient(response), slot), labels)
        logs = tf.where(labels["asked"][:, None], tf.math.log(chances + LEAST_LIKELIHOOD), 0.0)
        by_level = tf.reduce_sum(logs, axis=2) + np.log(LEVEL_WEIGHTS)
        # The other bidders' bids tell the price level, and do not depend on this one's draw.
        bids = bids._replace(join=join * tf.nn.softmax(by_level[..., None] - logs, axis=1))
        score = _mean_paired_score(bids, response, labels)
        prior = tf.reduce_sum(tf.square(self.response()[0] / WIDENING)) / 2
        fit = tf.reduce_mean(tf.reduce_logsumexp(by_level, axis=1))
        return prior / self._rows - fit - (score - tf.stop_gradient(score))

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        own, level = self._describe(embedded)
        loadings = FAST_WEIGHT * self.loadings
        median, join = (own[n][:, None] + loadings[n] * level for n in (0, 1))
        return tf.stack([median, tf.sigmoid(join)], axis=1)

    def output(self, ids: tf.Tensor) -> tf.Tensor:
        return self.predict(self.embed(ids))

    def median_log_bids(self, embedded: tf.Tensor) -> tf.Tensor:
        """[rows, bidders], at the middle price level."""
        own, levels = self._describe(embedded)
        return own[0] + FAST_WEIGHT * self.loadings[0] * levels[:, len(LEVELS) // 2]

    def spreads(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each bidder's scale and skew."""
        skews = MOST_SKEW * tf.tanh(FAST_WEIGHT * self.skewing)
        return LEAST_SCALE + tf.exp(FAST_WEIGHT * self.log_scales), skews

    def response(self) -> tuple[tf.Tensor, tf.Tensor]:
        """How much wider than each band its source is, and the shares of bids that are kept."""
        extra = WIDENING * tf.nn.softplus(4 * FAST_WEIGHT * self.widening - 1) - NARROWING
        lift = tf.reduce_sum(extra, axis=1, keepdims=True) / MOST_LIFT
        extra /= (1 + lift**4) ** 0.25
        withdrawn = tf.sigmoid(4 * FAST_WEIGHT * self.withdrawal - 3)
        return self._lifts * extra, 1 - self._withdraws * withdrawn

    def _describe(self, embedded: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Each bidder's own two outputs, and the price levels, [rows, levels, 1]."""
        count = len(self.names)
        *own, level, spread = tf.split(self.layers(flattened(embedded)), [count, count, 1, 1], 1)
        levels = level + summed_shift(embedded) + 2 * tf.sigmoid(spread - 1.5) * LEVELS
        return own, levels[:, :, None]

    def _of_entries(self, embedded: tf.Tensor, slot: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """As `predict`, but for the bidders that each row asked."""
        own, level = self._describe(embedded)
        median, join = (
            tf.gather(own[n], slot, batch_dims=1)[:, None]
            + FAST_WEIGHT * tf.gather(self.loadings[n], slot)[:, None] * level
            for n in (0, 1)
        )
        return median, tf.sigmoid(join)


def _mean_paired_score(bids: Bids, response: tf.Tensor, labels: Tensors) -> tf.Tensor:
    paired = tf.cast(tf.reduce_any(labels["other"] != 0, axis=1), tf.float32)
    picked, rows = tf.math.top_k(paired, math.ceil(PAIRED_SHARE * paired.shape[0]))
    bids, labels = tf.nest.map_structure(
        lambda each: tf.stop_gradient(tf.gather(each, rows)), (bids, labels)
    )
    score = paired_score(bids, tf.gather(response, labels["slot"]), labels)
    return score * tf.reduce_mean(paired) / tf.maximum(tf.reduce_sum(picked), 1)
