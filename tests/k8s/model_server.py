"""Stands in for tensorflow_model_server's command line and its reading of the model config."""

import argparse
import time
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.server.stand_in import StandIn

parser = argparse.ArgumentParser()
parser.add_argument("--port", choices=["0"])
for flag in ("grpc_socket_path", "model_config_file", "batching_parameters_file"):
    parser.add_argument(f"--{flag}", type=Path)
parser.add_argument("--model_config_file_poll_wait_seconds", type=int)
for flag in ("enable_batching", "enable_model_warmup"):
    parser.add_argument(f"--{flag}", action="store_true")
flags = parser.parse_args()


def versions_by_model():
    config = text_format.Parse(flags.model_config_file.read_text(), ModelServerConfig())
    return [list(Path(each.base_path).iterdir()) for each in config.model_config_list.config]


assert flags.batching_parameters_file.is_file()
assert all(versions_by_model()), "the real one would wait for every model before it listened"
server = StandIn([], flags.grpc_socket_path)
while True:
    for folder in (folder for versions in versions_by_model() for folder in versions):
        if (key := (folder.parent.name, int(folder.name))) not in server.loaded:
            server.loaded[key] = tf.saved_model.load(str(folder))
    time.sleep(flags.model_config_file_poll_wait_seconds)
