"""Writes a trained network as a SavedModel, with all that either engine needs to serve it."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.engine import EmbeddedEngine
from floorcast.model_store.manifest import (
    BIDDER_LITERT_FILE,
    BIDDER_SIGNATURE,
    BIDDER_TRAITS_FILE,
    CLIMB_FILE,
    INPUT_NAME,
    LITERT_FILE,
    OUTPUT_NAME,
    REVENUE_CURVE_FILE,
    SINGLE_SIGNATURE,
    VOCABULARY_FILE,
    WARMUP_FILE,
)
from floorcast.model_store.model import Model, save_arrays, seal
from floorcast.quiet import silenced
from floorcast.training.data.dataset import Dataset
from floorcast.training.loop import Fit
from floorcast.training.models.bidders import BidderNetwork
from floorcast.training.models.network import Tensors

WARMUP_BATCHES = (1, 8, 32, 128)
# A single row, a padded batch, a full one, and one that the embedded engine runs in parts.
CHECKED_BATCHES = (1, 3, 32, 77)
# Relative and absolute. The engines round 32-bit sums in different orders.
TOLERANCES = (1e-3, 1e-3)


def export(
    fit: Fit, bidders: BidderNetwork | None, model: Model, data: Dataset, draft: Path
) -> None:
    """Fill the folder `draft` with a whole, sealed version."""
    network, saved = fit.network, tf.Module()
    saved.weights = list(network.variables)
    parts = {SINGLE_SIGNATURE: (fit.curves, LITERT_FILE)}
    if bidders:
        saved.bidder_weights = list(bidders.variables)
        parts[BIDDER_SIGNATURE] = (bidders.output, BIDDER_LITERT_FILE)

    signatures = {name: _served(run, network.columns) for name, (run, _) in parts.items()}
    with silenced():
        tf.saved_model.save(saved, str(draft), signatures=signatures)
        (draft / LITERT_FILE).parent.mkdir()
        for name, (_, file) in parts.items():
            converter = tf.lite.TFLiteConverter.from_saved_model(str(draft), [name])
            (draft / file).write_bytes(converter.convert())
        reloaded = tf.saved_model.load(str(draft))
    for name, (_, file) in parts.items():
        _check_engines_agree(reloaded.signatures[name], draft / file, data)
    np.save(draft / VOCABULARY_FILE, data.vocabulary.keys)
    _write_warmup(draft / WARMUP_FILE, network.auction, data, list(parts))
    if model.bidders:
        save_arrays(model.bidders.traits, draft / BIDDER_TRAITS_FILE)
    if model.revenue_curve:
        save_arrays(model.revenue_curve, draft / REVENUE_CURVE_FILE)
    if model.climb:
        model.climb.save(draft / CLIMB_FILE)
    seal(draft, model.manifest)


def _served(run: Callable[[tf.Tensor], tf.Tensor], columns: int) -> object:
    def serve(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT_NAME: run(ids)}

    return tf.function(
        serve, [tf.TensorSpec([None, columns], tf.int32, INPUT_NAME)], autograph=False
    )


def _check_engines_agree(signature: Callable[..., Tensors], converted: Path, data: Dataset) -> None:
    """A converter's fault must stop the export, and not show up as a wrong floor."""
    ids = data.ids(data.sample[: max(CHECKED_BATCHES)])
    fault = "the embedded engine does not agree with the SavedModel, so nothing was published"
    try:
        engine = EmbeddedEngine(converted.read_bytes())
        for batch in (ids[:size] for size in CHECKED_BATCHES):
            expected = signature(**{INPUT_NAME: tf.constant(batch)})[OUTPUT_NAME].numpy()
            found = engine.curves(batch)
            if found.shape != expected.shape or not np.allclose(found, expected, *TOLERANCES):
                raise ModelError(f"{fault}: their answers for {len(batch)} impressions differ")
    except (ValueError, RuntimeError) as error:
        raise ModelError(f"{fault}: {error}") from None


def _write_warmup(path: Path, auction: Auction, data: Dataset, signatures: list[str]) -> None:
    with tf.io.TFRecordWriter(str(path)) as records:
        for signature, size in product(signatures, WARMUP_BATCHES):
            request = predict_pb2.PredictRequest()
            request.model_spec.name = auction.model_name
            request.model_spec.signature_name = signature
            request.inputs[INPUT_NAME].CopyFrom(tf.make_tensor_proto(data.ids(data.sample[:size])))
            record = prediction_log_pb2.PredictionLog(predict_log={"request": request})
            records.write(record.SerializeToString())
