"""To run the tests of `served` against a real TF Serving too, see docs/tested.md."""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

from floorcast.auction import Auction
from floorcast.model_store.manifest import INPUT_NAME, OUTPUT_NAME, VOCABULARY_FILE, WARMUP_FILE
from floorcast.model_store.model import load_latest, load_model
from floorcast.server import tf_serving
from floorcast.server._batcher import BATCH_ROWS
from floorcast.server.counters import WorkerCounters
from floorcast.settings import Settings
from floorcast.settings.serve import ServeSettings
from tests.gateway import Gateway, eventually, floors_request
from tests.server import c_api
from tests.server.framing import framed
from tests.server.http2 import Caller
from tests.server.stand_in import StandIn

CONFIGS = Path(__file__).parents[2] / "k8s/tf-serving"
REAL_ADDRESS, REAL_MODELS = "FLOORCAST_TF_SERVING", "FLOORCAST_TF_SERVING_MODELS"


@pytest.fixture
def stand_in(trained):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = StandIn([trained / "1"], f"{folder}/socket")
        yield server
        server.open.set()
        server.server.stop(None).wait()


@pytest.fixture(params=["stand-in", "real"])
def served(request):
    """A server's address, the models folder that it reads, and a model that it has loaded."""
    if request.param == "stand-in":
        trained, server = map(request.getfixturevalue, ("trained", "stand_in"))
        return server.socket_path, trained.parent, load_model(trained / "1", Auction.FIRST)
    if REAL_ADDRESS not in os.environ:
        pytest.skip(f"{REAL_ADDRESS} names no server")
    models = Path(os.environ[REAL_MODELS])
    return os.environ[REAL_ADDRESS], models, load_latest(models, Auction.FIRST, Settings())


def engine_for(address, model, timeout_ms=60_000):
    counters = WorkerCounters()
    serve = ServeSettings(tf_serving=address, tf_serving_timeout_ms=timeout_ms)

    def results():
        totals = counters.totals().items()
        return {key[-1] if key[2:] else "ok": n for key, n in totals if "tf_serving" in key[0]}

    return tf_serving.TfServing(serve, counters).serving(model).engine, results


def some_ids(model, rows):
    known = len(np.load(model.folder / VOCABULARY_FILE))
    shape = (rows, len(model.manifest.columns))
    return np.random.default_rng(rows).integers(known, size=shape, dtype=np.int32)


def test_both_engines_give_the_same_curves(served):
    address, _, model = served
    engine, results = engine_for(address, model)
    batches = [some_ids(model, rows) for rows in (1, 2, 37, 1000)]
    with ThreadPoolExecutor() as pool:
        for ids, curves in zip(batches, pool.map(engine.curves, batches), strict=True):
            np.testing.assert_allclose(curves, model.engine.curves(ids), atol=1e-4, rtol=0)
    assert results() == {"ok": 4}


def test_a_version_that_the_server_lacks_is_answered_here(served, tmp_path):
    address, _, model = served
    (tmp_path / "987654").symlink_to(model.folder.absolute())
    engine, results = engine_for(address, load_model(tmp_path / "987654", Auction.FIRST))
    ids = some_ids(model, 3)
    assert np.array_equal(engine.curves(ids), model.engine.curves(ids))
    assert results() == {"not_found": 1}


def test_a_gateway_prices_through_it(served, tmp_path):
    address, models, model = served
    settings = f"pin.first = {model.version}\nserve.tf_serving_timeout_ms = 60000"
    request = floors_request(50)
    with Gateway(models, tmp_path, settings) as gateway:
        expected = [floor.floor for floor in gateway.stub.GetFloors(request).floors]
    with Gateway(models, tmp_path, settings, options=["--tf-serving", address]) as gateway:
        floors = [floor.floor for floor in gateway.stub.GetFloors(request).floors]
        assert floors == pytest.approx(expected, abs=0.011)
        assert gateway.metric("tf_serving_calls_total", auction="first") == 1
        assert gateway.metric("tf_serving_fallbacks_total") == 0


def test_calls_gather_while_it_works_and_the_loop_goes_on(stand_in, models, tmp_path):
    settings = f'[serve]\ntf_serving = "{stand_in.address}"\ntf_serving_timeout_ms = 60000'
    with Gateway(models, tmp_path, settings) as gateway, Caller(gateway.address) as caller:
        stand_in.open.clear()
        first = gateway.stub.GetFloors.future(floors_request())
        eventually(lambda: stand_in.deadlines)
        streams = [caller.start() for _ in range(20)]
        for stream in streams:
            caller.send(stream, framed(floors_request(2).SerializeToString()))
        # Health is answered on the loop, and after the calls above have been read.
        for _ in range(20):
            assert caller.call(framed(b""), path="/grpc.health.v1.Health/Check").status == 0
        stand_in.open.set()
        assert first.result().floors and {caller.reply(each).status for each in streams} == {0}
        assert len(stand_in.deadlines) == gateway.metric("tf_serving_calls_total") == 2


def test_packed_replies_over_tcp_and_the_callers_deadline(stand_in, trained):
    model, stand_in.packs_replies = load_model(trained / "1", Auction.FIRST), True
    engine, results = engine_for(stand_in.address, model)
    ids = some_ids(model, 5)
    np.testing.assert_allclose(engine.curves(ids, lambda: 40), model.engine.curves(ids), atol=1e-4)
    assert results() == {"ok": 1} and 10 < stand_in.deadlines[0] < 21


def test_a_slow_or_dead_server_is_covered_for_and_tried_again(stand_in, trained, monkeypatch):
    model = load_model(trained / "1", Auction.FIRST)
    engine, results = engine_for(f"unix:{stand_in.socket_path}", model)
    ids = some_ids(model, 2)
    expected = model.engine.curves(ids)

    stand_in.open.clear()
    assert np.array_equal(engine.curves(ids, lambda: 0.1), expected)
    stand_in.open.set()
    stand_in.server.stop(None).wait()
    monkeypatch.setattr(tf_serving, "REST_SECONDS", 1000)
    assert all(np.array_equal(engine.curves(ids), expected) for _ in range(10))
    assert results() == {"deadline_exceeded": 1, "unavailable": 2, "resting": 8}

    monkeypatch.setattr(tf_serving, "REST_SECONDS", 0)
    engine.resting_until = 0
    stand_in.start()
    eventually(lambda: engine.curves(ids).any() and results().get("ok"))


@pytest.mark.skipif(not c_api.LIBRARY.exists(), reason="needs TensorFlow's Linux wheel")
def test_an_export_runs_its_warm_up_through_the_c_api(trained, tmp_path):
    folder = trained / "1"
    records = tf.data.TFRecordDataset(str(folder / WARMUP_FILE)).as_numpy_iterator()
    requests = [prediction_log_pb2.PredictionLog.FromString(r).predict_log.request for r in records]
    assert {request.model_spec.name for request in requests} == {"first_price"}
    ids = np.concatenate([tf.make_ndarray(request.inputs[INPUT_NAME]) for request in requests])
    saved = (folder / "saved_model.pb").read_bytes()
    assert b"XlaCallModule" not in saved
    (graph,) = saved_model_pb2.SavedModel.FromString(saved).meta_graphs
    signature = graph.signature_def["serving_default"]
    names = signature.inputs[INPUT_NAME].name, signature.outputs[OUTPUT_NAME].name

    files = tmp_path / "ids.npy", tmp_path / "curves.npy"
    np.save(files[0], ids)
    subprocess.run([sys.executable, c_api.__file__, folder, *files, *names], check=True)
    expected = load_model(folder, Auction.FIRST).engine.curves(ids)
    np.testing.assert_allclose(np.load(files[1]), expected, atol=1e-4, rtol=0)


def test_the_shipped_configs_fit_the_gateway():
    models = text_format.Parse(
        (CONFIGS / "models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    ).model_config_list.config
    assert [each.name for each in models] == [auction.model_name for auction in Auction]
    assert all(each.base_path == f"/models/{each.name}" for each in models)
    assert all(each.model_version_policy.latest.num_versions == 2 for each in models)
    # The API package has no message for batching parameters.
    size = re.search(r"max_batch_size { value: (\d+) }", (CONFIGS / "batching.config").read_text())
    assert int(size[1]) >= ServeSettings().max_impressions + BATCH_ROWS
