"""Runs models in TF Serving, with the embedded engine behind it. This imports TensorFlow."""

import time
from dataclasses import dataclass, replace

import grpc
import numpy as np

from floorcast.model_store.engine import Curves, Engine, Ids, TimeRemaining
from floorcast.model_store.manifest import (
    BIDDER_SIGNATURE,
    INPUT_NAME,
    OUTPUT_NAME,
    SINGLE_SIGNATURE,
)
from floorcast.model_store.model import Model
from floorcast.quiet import silenced
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log
from floorcast.settings.serve import ServeSettings

with silenced():
    from tensorflow.core.framework.types_pb2 import DT_INT32
    from tensorflow_serving.apis.predict_pb2 import PredictRequest
    from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

# After this many failures in a row, calls stop waiting for TF Serving, and one tries it this often.
FAILURES_TO_REST, REST_SECONDS = 3, 0.5
# The rest of the caller's time is kept for the embedded engine and the way back.
SHARE_OF_DEADLINE = 0.5


class TfServing:
    def __init__(self, serve: ServeSettings, counters: WorkerCounters) -> None:
        address = str(serve.tf_serving)
        channel = grpc.insecure_channel(
            f"unix:{address}" if address.startswith(("/", ".")) else address,
            [("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 1000)],
        )
        self.predict = PredictionServiceStub(channel).Predict
        self.timeout = serve.tf_serving_timeout_ms / 1000
        self.counters = counters

    def serving(self, model: Model) -> Model:
        """The model, with TF Serving in front of each of its engines."""
        shape, bidders = (len(model.manifest.curves), len(model.manifest.ticks)), model.bidders
        if bidders:
            engine = TfServingEngine(self, model, BIDDER_SIGNATURE, bidders.engine, bidders.shape)
            bidders = replace(bidders, engine=engine)
        engine = TfServingEngine(self, model, SINGLE_SIGNATURE, model.engine, shape)
        return replace(model, engine=engine, bidders=bidders)


@dataclass
class TfServingEngine:
    server: TfServing
    model: Model
    signature: str
    embedded: Engine
    # Of the output for one row.
    shape: tuple[int, ...]
    failures: int = 0
    resting_until: float = 0

    def curves(self, ids: Ids, time_remaining: TimeRemaining | None = None) -> Curves:
        auction = self.model.manifest.auction.value
        found = self._ask(ids, time_remaining() if time_remaining else None)
        if isinstance(found, str):
            self.server.counters.add("tf_serving_fallbacks", auction, found)
            return self.embedded.curves(ids)
        self.server.counters.add("tf_serving_calls", auction)
        return found

    def _ask(self, ids: Ids, remaining: float | None) -> Curves | str:
        """The curves, or why there are none."""
        if self.failures >= FAILURES_TO_REST:
            if time.monotonic() < self.resting_until:
                return "resting"
            self.resting_until = time.monotonic() + REST_SECONDS
        timeout = self.server.timeout
        if remaining is not None:
            timeout = min(timeout, SHARE_OF_DEADLINE * remaining)
        try:
            curves = self._predict(ids, timeout)
        except (grpc.RpcError, ValueError) as error:
            cause = error.code().name.lower() if isinstance(error, grpc.RpcError) else "bad_reply"
        else:
            if self.failures >= FAILURES_TO_REST:
                log("tf_serving_recovered", model=self.model.folder)
            self.failures = 0
            return curves
        self.failures += 1
        self.resting_until = time.monotonic() + REST_SECONDS
        if self.failures == FAILURES_TO_REST:
            log("tf_serving_failing", "warning", model=self.model.folder, cause=cause)
        return cause

    def _predict(self, ids: Ids, timeout: float) -> Curves:
        manifest = self.model.manifest
        request = PredictRequest()
        request.model_spec.name = manifest.auction.model_name
        request.model_spec.signature_name = self.signature
        # The ids of one version mean nothing to another.
        request.model_spec.version.value = int(self.model.version)
        tensor = request.inputs[INPUT_NAME]
        tensor.dtype, tensor.tensor_content = DT_INT32, ids.tobytes()
        for size in ids.shape:
            tensor.tensor_shape.dim.add(size=size)
        reply = self.server.predict(request, timeout=timeout).outputs[OUTPUT_NAME]
        content = reply.tensor_content
        flat = np.frombuffer(content, np.float32) if content else np.array(reply.float_val, "f4")
        if not np.isfinite(flat).all():
            raise ValueError("the curves are not finite")
        return flat.reshape(len(ids), *self.shape)
