"""Runs `floorcast serve` as a process of its own, and calls it over real sockets."""

import os
import re
import signal
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from floorcast.protos.floors_pb2 import GetFloorsRequest
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from floorcast.server.local import LocalGateway
from floorcast.server.process.metrics import COUNTERS, GAUGES, HISTOGRAMS

PATIENCE = 60
direct_only = pytest.mark.parametrize("transport", ["direct"], indirect=True, scope="session")
METRIC_LABELS = {
    **{f"floorcast_{name}_total": each[0] for name, each in COUNTERS.items()},
    **{f"floorcast_{name}_bucket": (*each[0], "le") for name, each in HISTOGRAMS.items()},
    **{
        f"floorcast_{n}_{end}": each[0]
        for n, each in HISTOGRAMS.items()
        for end in ("count", "sum")
    },
    **{f"floorcast_{name}": each[0] for name, each in GAUGES.items()},
}


class Gateway(LocalGateway):
    """On a free port, with its settings file and its state in `folder`. Use it in a `with`."""

    # tests/server/conftest.py runs each test with each.
    transport = "direct"

    def __init__(self, models, folder, settings=None, workers=1, options=()):
        folder.mkdir(exist_ok=True)
        self.config = folder / "floorcast.toml"
        if settings is not None or not self.config.exists():
            self.config.write_text(settings or "")
        usual = ["--config", self.config, "--workers", workers, "--transport", self.transport]
        super().__init__(models, folder / "state", [*usual, *options])
        self._channels = []
        self.stub = self.connect()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for channel in self._channels:
            channel.close()
        self.stop()
        assert "Traceback" not in "".join(self.log), "".join(self.log)
        assert not self.events("internal_error")

    def channel(self):
        """A connection of its own, which the kernel gives to any one worker."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 200)]
        self._channels.append(grpc.insecure_channel(self.address, options))
        return self._channels[-1]

    def connect(self):
        return FloorServiceStub(self.channel())

    def worker_ids(self):
        """Of every worker that has started, if an auction has no model."""
        return list(dict.fromkeys(event["pid"] for event in self.events("no_model")))

    def replace_worker(self):
        """Kill the only worker, and wait for the next."""
        restarts = self.metric("worker_restarts_total")
        os.kill(self.worker_ids()[-1], signal.SIGKILL)
        eventually(lambda: self.metric("worker_restarts_total") > restarts)
        eventually(lambda: self.metric("workers"))
        self.stub = self.connect()

    def peak_megabytes(self):
        status = Path(f"/proc/{self.worker_ids()[-1]}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.metrics_url + path, timeout=PATIENCE) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def metric(self, name, **labels):
        """The sum of the samples of `floorcast_<name>` that have these labels.

        A series that has not begun counts as 0, but the metric and its labels must exist.
        """
        assert labels.keys() <= set(METRIC_LABELS[f"floorcast_{name}"]), labels
        status, page = self.get("/metrics")
        assert status == 200
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == f"floorcast_{name}" and labels.items() <= sample.labels.items()
        )


def eventually(check):
    """The first true value of `check()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def freeze(pid):
    """Stop a process. The signal takes a moment to reach every thread."""
    os.kill(pid, signal.SIGSTOP)
    threads = Path(f"/proc/{pid}/task")
    eventually(lambda: all(") T " in each.read_text() for each in threads.glob("*/stat")))


def refusal(call, request, **options):
    """The status code and the message of a call that must fail."""
    try:
        call(request, **options)
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError("the call succeeded")


def floors_request(count=1, kind=GetFloorsRequest, **fields):
    """A first-price request whose answer depends only on the model and the settings."""
    impressions = [
        {
            "id": str(number),
            "user": {"id": f"user-{number}", "country": "us", "device": "mobile", "os": "ios"},
            "page": {"url": f"https://news.example/tech/{number}", "domain": "news.example"},
            "placement": {"id": f"/1234/slot-{number % 20}", "size": "300x250"},
            "context": {"timestamp": {"seconds": 1_700_000_000}},
            "current_floor": 0.25,
        }
        for number in range(count)
    ]
    usual = {"auction": "AUCTION_FIRST_PRICE", "risk": 0.3, "dry_run": True}
    return kind(**usual | {"impressions": impressions} | fields)


@contextmanager
def load(gateway, request, callers=3):
    """Call without pause on several connections. Yields the lists of responses and of errors."""
    responses, errors, done = [], [], threading.Event()

    def call(stub):
        while not done.is_set():
            try:
                responses.append(stub.GetFloors(request, timeout=PATIENCE))
            except grpc.RpcError as error:
                errors.append(error)
                time.sleep(0.01)

    threads = [threading.Thread(target=call, args=(gateway.connect(),)) for _ in range(callers)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: len(responses) > 10 * callers)
        yield responses, errors
    finally:
        done.set()
        for thread in threads:
            thread.join()
