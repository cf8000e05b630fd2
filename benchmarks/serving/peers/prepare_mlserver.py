"""Sets up MLServer with a LightGBM model of the top bid's 0.3 quantile. Runs in its own venv.

Arguments: FOLDER LOG PORT SPARE_PORT. Its requests hold numbers, so it is spared the hashing.
"""

import json
import sys
from pathlib import Path

import lightgbm
import pandas as pd
from mlserver.codecs import NumpyRequestCodec
from mlserver.grpc.converters import ModelInferRequestConverter

FIELDS = [
    "user_id", "country", "device", "os", "browser", "channel", "domain", "page_url",
    "placement_id", "ad_size", "ad_position",
]  # fmt: skip


def main(folder: Path, log: Path, port: int, spare_port: int) -> None:
    rows = pd.read_csv(log)
    features = rows[FIELDS].apply(lambda column: column.factorize()[0]).to_numpy("float32")
    model = lightgbm.train(
        {"objective": "quantile", "alpha": 0.3, "num_threads": 1, "verbose": -1},
        lightgbm.Dataset(features, rows["true_top_bid"].fillna(0)),
    )
    variants = {"plain": {}, "batched": {"max_batch_size": 32, "max_batch_time": 0.001}}
    for name, batching in variants.items():
        (folder / name).mkdir()
        model.save_model(folder / name / "model.bst")
        described = {"name": name, "implementation": "mlserver_lightgbm.LightGBMModel"}
        (folder / name / "model-settings.json").write_text(json.dumps(described | batching))
        for count in (1, 100):
            request = NumpyRequestCodec.encode_request(features[:count])
            message = ModelInferRequestConverter.from_types(request, name, use_raw=True)
            (folder / f"{name}-{count}.request").write_bytes(message.SerializeToString())
    settings = {
        "host": "127.0.0.1",
        "grpc_port": port,
        "http_port": spare_port,
        "debug": False,
        "metrics_endpoint": None,
        # A pool of inference processes only adds hops on one core.
        "parallel_workers": 0,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    command = [str(Path(sys.executable).with_name("mlserver")), "start", str(folder)]
    worker_config = {"command": command, "environment": {"OMP_NUM_THREADS": "1"}}
    (folder / "launch.json").write_text(json.dumps(worker_config))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
