"""Writes a trained network as a SavedModel, with all that either engine needs to serve it."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from floorcast.auction import Auction
from floorcast.model_store.manifest import (
    INPUT_NAME,
    LITERT_FILE,
    OUTPUT_NAME,
    REVENUE_CURVE_FILE,
    VOCABULARY_FILE,
    WARMUP_FILE,
)
from floorcast.model_store.model import Model, seal
from floorcast.quiet import silenced
from floorcast.training.data.dataset import Dataset
from floorcast.training.loop import Fit

WARMUP_BATCHES = (1, 8, 32, 128)


def export(fit: Fit, model: Model, data: Dataset, draft: Path) -> None:
    """Fill the folder `draft` with a whole, sealed version."""
    network = fit.network
    saved = tf.Module()
    saved.weights = list(network.variables)

    signature = [tf.TensorSpec([None, network.columns], tf.int32, INPUT_NAME)]

    @tf.function(input_signature=signature, autograph=False)
    def serve(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT_NAME: fit.curves(ids)}

    with silenced():
        tf.saved_model.save(saved, str(draft), signatures=serve)
        flatbuffer = tf.lite.TFLiteConverter.from_saved_model(str(draft)).convert()
    (draft / LITERT_FILE).parent.mkdir()
    (draft / LITERT_FILE).write_bytes(flatbuffer)
    np.save(draft / VOCABULARY_FILE, data.vocabulary.keys)
    _write_warmup(draft / WARMUP_FILE, network.auction, data)
    if model.revenue_curve:
        model.revenue_curve.save(draft / REVENUE_CURVE_FILE)
    seal(draft, model.manifest)


def _write_warmup(path: Path, auction: Auction, data: Dataset) -> None:
    with tf.io.TFRecordWriter(str(path)) as records:
        for size in WARMUP_BATCHES:
            request = predict_pb2.PredictRequest()
            request.model_spec.name = auction.model_name
            request.inputs[INPUT_NAME].CopyFrom(tf.make_tensor_proto(data.ids(data.sample[:size])))
            record = prediction_log_pb2.PredictionLog(predict_log={"request": request})
            records.write(record.SerializeToString())
