"""Runs each container's command in its image's environment. Run by `make test-k8s`."""

import json
import subprocess
from contextlib import contextmanager

import pytest
import trustme

from floorcast.auction import Auction
from floorcast.client import open_channel
from floorcast.logs.writer import write_table
from floorcast.model_store.model import load_latest
from floorcast.model_store.pause import paused_traffic
from floorcast.protos.floors_pb2 import Reason, ReportOutcomesRequest
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from floorcast.settings import Settings
from floorcast.settings.serve import ClientSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.gateway import eventually, floors_request
from tests.k8s.pods import Pod, environment
from tests.network import loopback_only

REQUEST, PLAIN = floors_request(), ClientSettings()
LOG = simulate(Market(1), Auction.FIRST, 4000)


@pytest.fixture
def volumes(tmp_path):
    return {"floorcast-data": tmp_path / "data", "floorcast-tls": tmp_path / "tls"}


@contextmanager
def gateway(pod, client=PLAIN):
    """Start it as the kubelet would. Afterwards, delete it and watch it drain."""
    with pod.running("gateway") as process:
        eventually(lambda: pod.passes("gateway", "startup"))
        assert pod.passes("gateway", "readiness") and pod.passes("gateway", "liveness")
        with open_channel(f"127.0.0.1:{pod.ports['grpc']}", client) as channel:
            stub = FloorServiceStub(channel)
            yield stub
            process.terminate()
            eventually(lambda: not pod.passes("gateway", "readiness"))
            assert pod.passes("gateway", "liveness") and stub.GetFloors(REQUEST).floors
        assert process.wait(pod.spec["terminationGracePeriodSeconds"]) == 0


def test_the_slim_image_has_no_tensorflow():
    script = "import importlib.util as u; print(bool(u.find_spec('tensorflow')))"
    for target, expected in (("slim", b"False\n"), ("full", b"True\n")):
        python = environment(f"floorcast-{target}:any") / "python"
        assert subprocess.check_output([python, "-c", script]) == expected


def test_a_first_deployment_logs_outcomes_and_then_serves_what_retraining_publishes(
    tmp_path, volumes
):
    brake, retrain = (
        Pod("base", f"floorcast-{name}", tmp_path / name, volumes) for name in ("brake", "retrain")
    )
    assert "No verdict" in brake.run("brake")
    assert retrain.run("retrain").count("too few rows") == 2
    logs = volumes["floorcast-data"] / "logs"
    with gateway(Pod("base", "floorcast", tmp_path / "gateway", volumes)) as stub:
        (floor,) = stub.GetFloors(REQUEST).floors
        assert (floor.floor, floor.reason) == (0.25, Reason.REASON_NO_MODEL)
        outcome = {"impression": REQUEST.impressions[0], "floor": 0.25, "sold": False}
        stub.ReportOutcomes(ReportOutcomesRequest(auction=REQUEST.auction, outcomes=[outcome]))
        write_table([LOG], logs / "imported.parquet")
        assert "Published" in retrain.run("retrain")
        eventually(lambda: stub.GetFloors(REQUEST).model_version == "1")
    (logged,) = logs.glob("*/*.jsonl")
    assert json.loads(logged.read_text())["floor"] == 0.25


def test_the_scheduled_brake_pauses_a_losing_model(tmp_path, volumes):
    brake = Pod("base", "floorcast-brake", tmp_path, volumes)
    rows = LOG.drop("user_id", "request_id", strict=False)
    control = rows.with_columns(arm=rows["auction"].replace("first", "control"))
    losing = control.with_columns(control["arm"].replace("control", "model"), control["price"] / 2)
    logs = volumes["floorcast-data"] / "logs"
    write_table([control, losing.with_columns(losing["floor"] / 2)], logs / "outcomes.jsonl")
    brake.run("brake")
    assert paused_traffic(logs.with_name("models")) == {Auction.FIRST}


def test_the_probes_work_with_tls_on(tmp_path, volumes):
    pod, secret = Pod("tls", "floorcast", tmp_path, volumes), volumes["floorcast-tls"]
    authority = trustme.CA()
    own = authority.issue_cert("127.0.0.1")
    files = {"ca_file": "ca.crt", "cert_file": "tls.crt", "key_file": "tls.key"}
    pems = authority.cert_pem, own.cert_chain_pems[0], own.private_key_pem
    for name, pem in zip(files.values(), pems, strict=True):
        pem.write_to_path(secret / name)
    with gateway(
        pod, ClientSettings(**{key: secret / name for key, name in files.items()})
    ) as stub:
        assert stub.GetFloors(REQUEST).floors


def test_the_gpu_pod_starts_empty_and_then_prices_through_its_sidecar(tmp_path_factory, volumes):
    pod = Pod("gpu", "floorcast", tmp_path_factory.mktemp("gpu"), volumes)
    assert pod.containers["tf-serving"]["restartPolicy"] == "Always"
    retrain = Pod("gpu", "floorcast-retrain", tmp_path_factory.mktemp("retrain"), volumes)
    write_table([LOG], volumes["floorcast-data"] / "logs/imported.parquet")
    with pod.running("tf-serving") as sidecar:
        eventually(lambda: pod.passes("tf-serving", "startup"))
        with gateway(pod) as stub:
            retrain.run("retrain")
            counted = 'floorcast_tf_serving_calls_total{auction="first"}'
            eventually(
                lambda: stub.GetFloors(REQUEST) and counted in pod.get("metrics", "/metrics")
            )
        sidecar.terminate()
        sidecar.communicate(timeout=10)  # Its output closes once the server has gone too.


def test_the_indexed_job_trains_one_model(tmp_path, volumes):
    pods = [Pod("training", "floorcast-train", tmp_path / str(n), volumes, n) for n in range(2)]
    write_table([LOG], volumes["floorcast-data"] / "history/log.parquet")
    with (
        loopback_only() as inside,
        pods[0].running("train", inside) as chief,
        pods[1].running("train", inside) as other,
    ):
        assert chief.wait() == other.wait() == 0
    model = load_latest(volumes["floorcast-data"] / "models", Auction.FIRST, Settings())
    assert (model.version, model.manifest.rows) == ("1", LOG.height)
