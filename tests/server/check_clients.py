"""The gateway with other makers' HTTP/2: grpc-js as the caller, and Envoy in front."""

import json
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from floorcast import protos
from floorcast.protos import floors_pb2 as pb
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from tests.docs.manual import ROOT
from tests.gateway import PATIENCE, Gateway, direct_only, eventually, floors_request, load, refusal
from tests.npm import installed

TYPES = "type.googleapis.com/envoy.extensions"


def test_grpc_js(gateway):
    folder = installed(ROOT / "tests/docs/node")
    proto = Path(*protos.__path__, "floorcast/v1/floors.proto")
    script = Path(__file__).with_name("calls.js").read_text()
    command = ["node", "--eval", script, gateway.address, proto]
    assert json.loads(subprocess.check_output(command, cwd=folder, timeout=PATIENCE)) == {
        "floors": [1, 1000],
        "gzip": 100,
        "invalid": [3, "currency: '€' has no rate under [rates] in the settings"],
        "tooLarge": 8,
        "stream": [str(number) if number != 7 else 3 for number in range(300)],
    }


class Envoy:
    """A proxy to `gateways`, on a Unix socket. It retries nothing. Use it in a `with`."""

    def __init__(self, folder, gateways):
        self.path = folder / "envoy.socket"
        config = folder / "envoy.json"
        resources = {"listeners": [self._listener()], "clusters": [self._cluster(gateways)]}
        config.write_text(json.dumps({"static_resources": resources}))
        options = ["--concurrency", "1", "--disable-hot-restart", "--log-level", "error"]
        self.process = subprocess.Popen([shutil.which("envoy"), "-c", config, *options])
        self.channel = grpc.insecure_channel(
            f"unix:{self.path}", [("grpc.default_authority", "floors")]
        )

    def __enter__(self):
        eventually(lambda: self.path.exists() or self.process.poll() is not None)
        call = self.connect().GetFloors
        eventually(lambda: not call.future(floors_request(), timeout=1).exception())
        return self

    def __exit__(self, *_):
        self.channel.close()
        self.process.terminate()
        self.process.wait()

    def connect(self):
        return FloorServiceStub(self.channel)

    def _listener(self):
        route = {"match": {"prefix": "/"}, "route": {"cluster": "floors", "timeout": "0s"}}
        router = {"@type": f"{TYPES}.filters.http.router.v3.Router"}
        http = {
            "@type": f"{TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager",
            "stat_prefix": "floors",
            "route_config": {
                "virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]
            },
            "http_filters": [{"name": "router", "typed_config": router}],
        }
        return {
            "address": {"pipe": {"path": str(self.path)}},
            "filter_chains": [{"filters": [{"name": "http", "typed_config": http}]}],
        }

    def _cluster(self, gateways):
        places = (gateway.address.split(":") for gateway in gateways)
        endpoints = [
            {"endpoint": {"address": {"socket_address": {"address": host, "port_value": port}}}}
            for host, port in places
        ]
        options = "upstreams.http.v3.HttpProtocolOptions"
        http2 = {"@type": f"{TYPES}.{options}"}
        http2["explicit_http_config"] = {"http2_protocol_options": {}}
        check = {"timeout": "5s", "interval": "0.1s", "no_traffic_interval": "0.1s"}
        check |= {"unhealthy_threshold": 1, "healthy_threshold": 1, "grpc_health_check": {}}
        return {
            "name": "floors",
            "load_assignment": {
                "cluster_name": "floors",
                "endpoints": [{"lb_endpoints": endpoints}],
            },
            "typed_extension_protocol_options": {f"envoy.extensions.{options}": http2},
            "health_checks": [check],
        }


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("e")  # A socket's path must be short.


def test_calls_through_envoy(gateway, folder):
    with Envoy(folder, [gateway]) as envoy:
        stub = envoy.connect()
        for request in (floors_request(1), floors_request(1000)):
            expected = gateway.stub.GetFloors(request)
            assert stub.GetFloors(request, timeout=PATIENCE) == expected
            assert stub.GetFloors(request, compression=grpc.Compression.Gzip) == expected
        for bad in (floors_request(currency="€"), floors_request(id="x" * 3_000_000)):
            assert refusal(stub.GetFloors, bad) == refusal(gateway.stub.GetFloors, bad)
        requests = [floors_request(1 + n % 40, pb.StreamFloorsRequest) for n in range(300)]
        responses = list(stub.StreamFloors(iter(requests)))
        assert responses == list(gateway.stub.StreamFloors(iter(requests)))
        watch = health_pb2_grpc.HealthStub(envoy.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING


@direct_only
def test_envoy_fails_no_call_while_connections_age_and_a_replica_stops(folder):
    settings = "[serve]\nmax_connection_age_seconds = 0.3\ndrain_delay_seconds = 2"
    with (
        Gateway(folder, folder, settings) as old,
        Gateway(folder, folder) as new,
        Envoy(folder, [old, new]) as envoy,
        load(envoy, floors_request(), callers=8) as (_, errors),
    ):
        eventually(lambda: old.metric("calls_total") > 3000)
        old.process.terminate()
        assert old.process.wait(PATIENCE) == 0
    assert not errors
