"""The network behind a floor for each bidder. model_store/bidders.py describes the model."""

import numpy as np
import polars as pl
import tensorflow as tf

from floorcast.auction import MOST_BIDDERS, Auction
from floorcast.logs.bids import entries_of
from floorcast.model_store.bidders import (
    BAND_EDGES,
    LEVEL_WEIGHTS,
    LEVELS,
    WITHDRAWAL_EDGES,
    Evidence,
)
from floorcast.training.data.dataset import Dataset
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
BANDS = np.diff(BAND_EDGES).astype(np.float32)
# A priori, how much wider than each band its source may be, in logs. A floor changes the bids that
# are near it, and what noise did to the others would count for much more money.
WIDENING = np.array([0.3, 0.15, 0.12, 0.1, 0.1, 0.1, 0.08, 0.06, 0.03, 0.02], np.float32)
MOST_SKEW = 0.7
# No bid is lifted past its value, and few bidders shade by more than this, in logs. Where every
# floor tried was high, bids would otherwise pass for far lower ones that were lifted.
MOST_LIFT = 0.9


def frequent_bidders(sample: pl.DataFrame) -> list[str]:
    """Those with enough bids to learn from, most first."""
    counts = entries_of(sample["bids"]).drop_nulls("price")["bidder"].value_counts()
    counts = counts.filter(pl.col("count") >= FEWEST_BIDS)
    counts = counts.sort("count", "bidder", descending=[True, False])
    return counts["bidder"].head(MOST_BIDDERS).to_list()


class BidderNetwork(Network):
    """`findings` has each bidder to learn. A floor does to it only what they do not rule out.

    Otherwise the response would soak up whatever else fits its bids badly.
    """

    def __init__(
        self,
        data: Dataset,
        findings: pl.DataFrame,
        options: Hyperparameters,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(data, Auction.FIRST, options, rng)
        self.names, self.evidence = findings["bidder"], findings["evidence"].to_numpy()
        self._rows, count = data.rows, findings.height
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
        slot = pl.col("bidder").replace_strict(self.names, range(len(self.names)), default=None)
        return entries_of(rows["bids"]).with_columns(slot=slot).drop_nulls("slot")

    def labels(self, rows: pl.DataFrame) -> Labels:
        entries = self.entries(rows)
        row = entries["row"].to_numpy()
        place = np.arange(len(row)) - row.searchsorted(row)
        fits, floor = place < self._width, pl.col("floor").clip(LEAST_FLOOR)
        columns = entries.filter(fits).select(
            pl.col("slot").cast(pl.Int32),
            asked=True,
            made=pl.col("price").is_not_null(),
            random=pl.col("centre").is_not_null(),
            floor=floor.log().cast(pl.Float32),
            above=(pl.col("price") / floor).log().clip(0).fill_null(0).cast(pl.Float32),
        )
        labels = {}
        for column in columns:
            values = column.to_numpy()
            labels[column.name] = np.zeros((rows.height, self._width), values.dtype)
            labels[column.name][row[fits], place[fits]] = values
        return labels

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """Arrays are [rows, levels, entries]. A bid has its density, and no bid what is left."""
        slot, above = labels["slot"], labels["above"]
        median, join = self._of_entries(embedded, slot)
        response = tf.gather(tf.concat(self.response(), axis=1), slot)
        # At a floor that was not random, a response cannot be told from the impression's own bids.
        response = tf.where(labels["random"][..., None], response, tf.stop_gradient(response))
        extra, near, far = tf.split(response, [len(BANDS), 1, 1], axis=2)
        near, far = near[:, None, :, 0], far[:, None, :, 0]
        scale, skew = (tf.gather(each, slot)[:, None] for each in self.spreads())
        floor = labels["floor"][:, None] - median

        def beyond(price: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """The chance of a bid that lands above the price, and its density before the floor."""
            below = tf.clip_by_value((BAND_EDGES[1:] - price[..., None]) / BANDS, 0, 1)
            scaled = (floor + (price - tf.reduce_sum(extra * below, axis=2))[:, None]) / scale
            bend = tf.sqrt(1 + tf.square(scaled))
            chance = tf.sigmoid(-scaled - skew * (bend - 1))
            return chance, chance * (1 - chance) * (1 + skew * scaled / bend) / scale

        edges = BAND_EDGES[list(WITHDRAWAL_EDGES)].astype(np.float32)
        reach = [beyond(tf.constant(edge, shape=(1, 1)))[0] for edge in edges]
        bids = near * reach[0] + (far - near) * reach[1] + (1 - far) * reach[2]

        # Bids pile up at the floor, so the first band counts as a whole.
        (at_bid, density), in_band = beyond(tf.maximum(above, BANDS[0])), above[..., None]
        band = tf.cast((in_band >= BAND_EDGES[:-1]) & (in_band < BAND_EDGES[1:]), tf.float32)
        slope = 1 + tf.reduce_sum(band * extra / BANDS, axis=2)[:, None]
        above = above[:, None]
        density = tf.where(above < BANDS[0], (reach[0] - at_bid) / BANDS[0], slope * density)
        density *= tf.where(above < edges[1], near, tf.where(above < edges[2], far, 1.0))
        likelihood = tf.where(labels["made"][:, None], join * density, 1 - join * bids)
        logs = tf.math.log(tf.nn.relu(likelihood) + LEAST_LIKELIHOOD)
        by_level = tf.reduce_sum(tf.where(labels["asked"][:, None], logs, 0.0), axis=2)
        by_row = tf.reduce_logsumexp(by_level + np.log(LEVEL_WEIGHTS), axis=1)
        prior = tf.reduce_sum(tf.square(self.response()[0] / WIDENING)) / 2
        return prior / self._rows - tf.reduce_mean(by_row)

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
        extra = WIDENING * tf.nn.softplus(4 * FAST_WEIGHT * self.widening - 2)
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
