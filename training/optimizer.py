"""Gradient steps that touch only the embeddings that a batch used."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.training.models.network import Labels, Network, Tensors

MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.995
LARGEST_GRADIENT_NORM = 5.0

# Likelihoods are small differences of sums, which a GPU's shortened products would round away.
tf.config.experimental.enable_tensor_float_32_execution(False)


class Optimizer(tf.Module):
    """Adam for the layers and row-wise Adagrad for the embeddings, or plain SGD for both.

    It also keeps a moving average of the weights, which is what gets validated and exported.
    The prior on the embeddings centres on zero or, if the network is `warm`, on where they start.
    """

    def __init__(self, network: Network, counts: NDArray[np.int64], warm: bool = False) -> None:
        super().__init__()
        self.network, options = network, network.options
        self._layers = [each for each in network.trainable_variables if each is not network.table]
        self._weights = [network.table, *self._layers]
        self._averages = [tf.Variable(each, trainable=False) for each in self._weights]
        self._means = [_zeros_like(each) for each in self._layers]
        self._squares = [_zeros_like(each) for each in self._layers]
        self._row_squares = tf.Variable(tf.fill([len(counts)], 0.1), trainable=False)
        self._traced: Callable[..., None] | None = None
        self._steps = tf.Variable(0.0, trainable=False)
        # Each use of an embedding bears its share of the prior, so an epoch applies it once.
        self._prior_shares = tf.constant(1 / np.maximum(counts, 1), tf.float32)
        self._prior_centres = network.table.read_value() + 0 if warm else None
        self._precision = np.array(
            [options.embedding_l2] * options.embedding_width + [options.shift_l2], np.float32
        )

    def stepped(self) -> list[tf.Variable]:
        """What workers must keep in step between windows."""
        return [*self._weights, self._row_squares]

    def run(self, ids: NDArray[np.int32], labels: Labels, kept: float) -> None:
        """Take a step on each batch of `ids`, [steps, batch, columns], then update the average."""
        if self._traced is None:
            # One trace serves any number of steps.
            specs = tf.nest.map_structure(
                lambda each: tf.TensorSpec((None, *each.shape[1:]), each.dtype), (ids, labels)
            )
            self._traced = tf.function(self._run, (*specs, tf.TensorSpec(())), autograph=False)
        self._traced(ids, labels, kept)

    def _run(self, ids: tf.Tensor, labels: Tensors, kept: tf.Tensor) -> None:
        def step(index: tf.Tensor) -> tuple[tf.Tensor]:
            self._step(ids[index], {name: column[index] for name, column in labels.items()})
            return (index + 1,)

        tf.while_loop(lambda index: index < tf.shape(ids)[0], step, (0,), parallel_iterations=1)
        for average, weights in zip(self._averages, self._weights, strict=True):
            average.assign(kept * average + (1 - kept) * weights)

    def swap_average(self) -> None:
        """Put the averaged weights in the network. Swapping again undoes it."""
        for average, weights in zip(self._averages, self._weights, strict=True):
            held = weights.read_value()
            weights.assign(average)
            average.assign(held)

    def _step(self, ids: tf.Tensor, labels: Tensors) -> None:
        table, options = self.network.table, self.network.options
        gradient = self._step_layers(self.network.embed(ids), labels)
        used, position, uses = tf.unique_with_counts(tf.reshape(ids, [-1]))
        gradient = tf.math.unsorted_segment_sum(gradient, position, tf.size(used))
        rows = tf.gather(table, used)
        share = tf.cast(uses, tf.float32) * tf.gather(self._prior_shares, used)
        if options.optimizer == "sgd":
            rate = options.learning_rate / ids.shape[0]
        else:
            squares = tf.gather(self._row_squares, used) + tf.reduce_mean(gradient**2, axis=1)
            self._row_squares.scatter_update(tf.IndexedSlices(squares, used))
            rate = options.embedding_learning_rate * tf.math.rsqrt(squares)[:, None]
        # Dividing applies the prior exactly, so that a strong one cannot overshoot.
        rows, pull = rows - rate * gradient, rate * share[:, None] * self._precision
        if self._prior_centres is not None:
            rows += pull * tf.gather(self._prior_centres, used)
        table.scatter_update(tf.IndexedSlices(rows / (1 + pull), used))

    @tf.function(jit_compile=True, autograph=False)
    def _step_layers(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """Update the layers, and return the gradient of the summed loss for each embedding used."""
        with tf.GradientTape() as tape:
            tape.watch(embedded)
            loss = self.network.loss(embedded, labels)
        zero = tf.UnconnectedGradients.ZERO
        of_embedded, *gradients = tape.gradient(loss, [embedded, *self._layers], None, zero)
        gradients, _ = tf.clip_by_global_norm(gradients, LARGEST_GRADIENT_NORM)
        options, steps = self.network.options, self._steps.assign_add(1.0)
        for layer, mean, square, gradient in zip(
            self._layers, self._means, self._squares, gradients, strict=True
        ):
            if options.optimizer == "adaptive":
                smooth = mean.assign(MOMENTUM * mean + (1 - MOMENTUM) * gradient)
                size = square.assign(SQUARE_MOMENTUM * square + (1 - SQUARE_MOMENTUM) * gradient**2)
                gradient = smooth / (tf.sqrt(size / (1 - SQUARE_MOMENTUM**steps)) + 1e-8)
            layer.assign_sub(options.learning_rate * gradient)
        return tf.reshape(of_embedded * embedded.shape[0], [-1, embedded.shape[2]])


def _zeros_like(weights: tf.Variable) -> tf.Variable:
    return tf.Variable(tf.zeros_like(weights), trainable=False)
