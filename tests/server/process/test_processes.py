import os
import queue
import signal
import socket
from collections import Counter
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from floorcast.client import OPTIONS
from floorcast.errors import FloorcastError
from floorcast.protos import floors_pb2 as pb
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from floorcast.server.process import cpus, ports, state_folder
from floorcast.server.process.messages import InForce, WorkerConfig
from floorcast.server.process.pool import WorkerPool
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.gateway import PATIENCE, Gateway, direct_only, eventually, floors_request, load

Status = health_pb2.HealthCheckResponse


def is_listening(address):
    host, _, port = address.rpartition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def test_sigterm_drains(models, tmp_path):
    request, streamed = floors_request(200), floors_request(1, pb.StreamFloorsRequest)
    with Gateway(models, tmp_path, "serve.drain_delay_seconds = 3", workers=2) as gateway:
        watch = health_pb2_grpc.HealthStub(gateway.channel()).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == Status.SERVING
        outbox = queue.SimpleQueue()
        idle = gateway.connect().StreamFloors(iter(outbox.get, None))
        outbox.put(streamed)
        assert next(idle).floors
        busy = gateway.connect().StreamFloors(iter(lambda: streamed, None))
        assert next(busy).floors
        # A call that has begun, whose request is still on its way.
        late = queue.SimpleQueue()
        method = gateway.channel().stream_unary("/floorcast.v1.FloorService/GetFloors")
        in_flight = method.future(iter(late.get, None))

        with load(gateway, request) as (responses, errors):
            gateway.process.terminate()
            assert next(watch).status == Status.NOT_SERVING
            assert (gateway.get("/readyz")[0], gateway.get("/healthz")[0]) == (503, 200)
            answered = len(responses)
            eventually(lambda: len(responses) > answered + 3)
            assert not errors
            assert all(response.floors for response in busy)
            assert list(idle) == []
            eventually(lambda: not is_listening(gateway.address))
            late.put(request.SerializeToString())
            late.put(None)
            assert len(pb.GetFloorsResponse.FromString(in_flight.result()).floors) == 200
            assert gateway.process.wait(PATIENCE) == 0
        outbox.put(None)
        assert idle.code() == busy.code() == grpc.StatusCode.OK
        # These callers ignore health. grpcio cancels a call that crosses its GOAWAY on the wire.
        codes = Counter(error.code().name for error in errors)
        assert codes.keys() <= {"UNAVAILABLE", "CANCELLED"}
        assert codes["CANCELLED"] <= (3 * 2 if gateway.transport == "grpcio" else 0)


@direct_only
def test_no_call_fails_while_replicas_stop_and_connections_age(tmp_path):
    settings = "[serve]\ndrain_delay_seconds = 0\nmax_connection_age_seconds = 0.3"
    with Gateway(tmp_path, tmp_path, settings) as old, Gateway(tmp_path, tmp_path) as new:
        both = grpc.insecure_channel(f"ipv4:{old.address},{new.address}", OPTIONS)
        replicas = SimpleNamespace(connect=lambda: FloorServiceStub(both))
        with both, load(replicas, floors_request(), callers=8) as (_, errors):
            eventually(lambda: old.metric("calls_total") > 3000)
            old.process.terminate()
            assert old.process.wait(PATIENCE) == 0
        assert not errors


def test_a_killed_worker_is_replaced_with_the_last_good_settings(models, tmp_path):
    with Gateway(models, tmp_path) as gateway, load(gateway, floors_request()) as (responses, _):
        gateway.config.write_text("policy.max_floor = 0.11")
        eventually(lambda: responses[-1].floors[0].floor == 0.11)
        gateway.config.write_text("not toml")
        eventually(lambda: gateway.metric("settings_refused"))
        calls = gateway.metric("calls_total")
        gateway.replace_worker()
        answered = len(responses)
        eventually(lambda: len(responses) > answered + 10)
        assert responses[-1].floors[0].floor == 0.11
        assert gateway.metric("calls_total") > calls
        assert len(gateway.worker_ids()) == 2


# Stops a worker's event loop on a signal, and leaves its other threads running.
STICK_ON_SIGNAL = "import signal, time; signal.signal(signal.SIGUSR1, lambda *_: time.sleep(999))"


def test_a_worker_whose_loop_is_stuck_is_replaced_or_stopped(tmp_path, monkeypatch, transport):
    (tmp_path / "sitecustomize.py").write_text(STICK_ON_SIGNAL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("floorcast.server.process.pool.UNREADY_SECONDS", 1.5)
    monkeypatch.setattr("floorcast.server.process.pool.SILENCE_SECONDS", 3)
    serve = {"transport": transport, "drain_delay_seconds": 0, "drain_timeout_seconds": 0}
    in_force, events = InForce(Settings(serve=serve)), queue.SimpleQueue()
    pool = WorkerPool(
        WorkerConfig("127.0.0.1:0", tmp_path, tmp_path, None, {}, in_force), 1, events
    )
    (slot,) = pool.workers

    def stick():
        slot.process.send_signal(signal.SIGUSR1)
        eventually(lambda: not pool.is_ready())
        assert slot.process.poll() is None
        return slot.process

    try:
        assert events.get() is None
        first = stick()
        eventually(lambda: slot.process is not first and pool.is_ready())
        monkeypatch.setattr("floorcast.server.process.pool.SILENCE_SECONDS", 999)
        pool.measure()  # The next wait for a status has the new limit.
        second = stick()
    finally:
        pool.stop(signal.SIGTERM)
    assert first.returncode == second.returncode == -signal.SIGKILL


def test_no_worker_outlives_a_killed_supervisor(models, tmp_path):
    with Gateway(models, tmp_path, workers=2) as gateway, load(gateway, floors_request()):
        gateway.process.kill()
        eventually(lambda: not is_listening(gateway.address))
        # The log's pipe closes only when the last process that holds it has ended.
        eventually(lambda: gateway.process.stderr.closed)


def test_a_port_that_another_gateway_holds_is_an_error(gateway, tmp_path):
    port = gateway.address.rpartition(":")[2]
    error = floorcast("serve", "--models", tmp_path, "--port", port, status=1).stderr
    assert f"127.0.0.1:{port}: Address already in use" in error


def test_a_port_is_held_even_while_no_worker_listens():
    with ports.reserved_port("localhost", 0) as (host, port):
        assert host == "127.0.0.1"
        with pytest.raises(FloorcastError, match="in use"), ports.reserved_port(host, port):
            pass


def test_two_gateways_share_nothing_and_a_port_is_free_at_once(tmp_path):
    with Gateway(tmp_path, tmp_path) as one, Gateway(tmp_path, tmp_path) as two:
        (first,), (second,) = one.events("ready"), two.events("ready")
        assert all(first[key] != second[key] for key in ("port", "metrics_port", "state_dir"))
        assert one.address.startswith("127.0.0.1:")
        one.stub.GetFloors(floors_request())
        assert (one.metric("calls_total"), two.metric("calls_total")) == (1, 0)
        one.stop()
        with Gateway(tmp_path, tmp_path, options=["--port", first["port"]]) as again:
            assert again.stub.GetFloors(floors_request()).floors


def test_old_connections_are_asked_to_move(tmp_path):
    with Gateway(tmp_path, tmp_path, "serve.max_connection_age_seconds = 0.2") as gateway:
        channel, states = gateway.channel(), []
        channel.subscribe(states.append, try_to_connect=True)
        ready, idle = grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.IDLE
        eventually(lambda: states[-2:] == [ready, idle])
        channel.unsubscribe(states.append)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ("serve.prot = 1", [], "serve.prot: unknown key"),
        ("", ["--workers", 0], "workers: "),
        ("", ["--transport", "fast"], "transport: .*'direct' or 'grpcio'"),
        ('serve.tls = {cert_file = "no.pem", key_file = "no.key"}', [], "no.key: No such file"),
    ],
)
def test_bad_settings_stop_the_start(tmp_path, settings, options, message):
    with pytest.raises(FloorcastError, match=message) as raised:
        Gateway(tmp_path, tmp_path, settings, options=options)
    assert "Traceback" not in str(raised.value)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "9000000 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_workers_follow_the_cpu_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpus.usable_cpus(tmp_path) == expected


def test_only_abandoned_state_is_removed(tmp_path):
    def claim(name):
        return state_folder.state_folder(
            tmp_path / name, Settings(adaptation={"state_dir": tmp_path})
        )

    with claim("abandoned") as abandoned, claim("recent") as recent:
        pass
    with claim("running") as running:
        for folder in (abandoned, running):
            os.utime(folder, (0, 0))
        with claim("new"):
            assert [each.exists() for each in (abandoned, recent, running)] == [False, True, True]


def test_a_home_that_cannot_be_written_does_not_stop_the_start(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with state_folder.state_folder(tmp_path, Settings()) as folder:
        assert folder.is_dir()
