"""A stand-in for TF Serving: its official stubs in front of the real SavedModels."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class StandIn(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, versions, socket_path):
        self.loaded = {
            (folder.parent.name, int(folder.name)): tf.saved_model.load(str(folder))
            for folder in versions
        }
        self.packs_replies = False
        self.deadlines = []
        self.open = threading.Event()
        self.open.set()
        self.socket_path = socket_path
        self.start()

    def start(self):
        self.server = grpc.server(ThreadPoolExecutor(16))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.add_insecure_port(f"unix:{self.socket_path}")
        self.server.start()

    def Predict(self, request, context):
        self.deadlines.append(context.time_remaining())
        self.open.wait()
        model = self.loaded.get((request.model_spec.name, request.model_spec.version.value))
        if model is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        inputs = {name: tf.constant(tf.make_ndarray(each)) for name, each in request.inputs.items()}
        response = predict_pb2.PredictResponse()
        for name, output in model.signatures[request.model_spec.signature_name](**inputs).items():
            tensor = response.outputs[name]
            tensor.CopyFrom(tf.make_tensor_proto(output))
            if not self.packs_replies:
                tensor.ClearField("tensor_content")
                tensor.float_val.extend(output.numpy().ravel())
        return response
