import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from floorcast.auction import Auction
from floorcast.model_store.model import load_model
from floorcast.pricing.pricer import Pricer
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.gateway import Gateway, floors_request, refusal
from tests.server.framing import framed
from tests.server.http2 import Caller

INVALID = grpc.StatusCode.INVALID_ARGUMENT
API_PAGE = Path(__file__).parents[2] / "docs/api.md"


@pytest.mark.parametrize("count", [0, 1, 100, 1000])
def test_answers_as_the_pricer_does(gateway, trained, count):
    pricer = Pricer(Settings(), {Auction.FIRST: load_model(trained / "1", Auction.FIRST)})
    request = floors_request(count, id="r1")
    response = gateway.stub.GetFloors(request)
    assert response == pb.GetFloorsResponse.FromString(pricer.answer(request.SerializeToString()))
    assert (response.id, response.model_version, len(response.floors)) == ("r1", "1", count)


def test_an_auction_with_no_model_gets_the_fallback_floor(gateway):
    (floor,) = gateway.stub.GetFloors(floors_request(auction="AUCTION_SECOND_PRICE")).floors
    assert (floor.floor, floor.reason) == (0.25, pb.REASON_NO_MODEL)


def test_an_impression_with_no_fields_gets_a_floor(gateway):
    (floor,) = gateway.stub.GetFloors(floors_request(impressions=[{}])).floors
    assert floor.floor > 0 and floor.failure_rate <= 0.3


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"risk": 1}, "risk"),
        ({"auction": 0}, "auction"),
        ({"currency": "JPY"}, "currency"),
        ({"impressions": [{}, {"current_floor": math.nan}]}, "impressions[1].current_floor"),
        ({"impressions": [{}] * 1001}, "impressions"),
        ({"impressions": [{"page": {"url": "x" * 16_385}}]}, "impressions[0].page.url"),
    ],
)
def test_a_bad_request_names_its_field(gateway, fields, named):
    code, message = refusal(gateway.stub.GetFloors, floors_request(**fields))
    assert code == INVALID and message.startswith(f"{named}: ")


@pytest.mark.parametrize("method", ["GetFloors", "GetOpenRtbFloors", "ReportOutcomes"])
@pytest.mark.parametrize("message", [b"", b"\x0a\xff"])
def test_an_empty_or_broken_message_is_invalid(gateway, method, message):
    call = gateway.channel().unary_unary(f"/floorcast.v1.FloorService/{method}")
    assert refusal(call, message)[0] == INVALID


def test_a_message_past_the_limit_is_refused(gateway):
    code, message = refusal(gateway.stub.GetFloors, floors_request(id="x" * 1_000_000))
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED and "1000000" in message


def test_a_stream_answers_in_order_and_outlives_a_bad_request(gateway):
    requests = [floors_request(1 + n % 40, pb.StreamFloorsRequest, id=str(n)) for n in range(100)]
    requests[7].risk = 2
    responses = list(gateway.stub.StreamFloors(iter(requests)))
    assert [response.id for response in responses] == [request.id for request in requests]
    assert [n for n, response in enumerate(responses) if response.HasField("error")] == [7]
    assert responses[7].error.code == INVALID.value[0] and "risk" in responses[7].error.message
    assert responses[39].floors == gateway.stub.GetFloors(floors_request(40)).floors


def test_a_bid_request_gets_the_floor_of_its_impressions(gateway):
    imps = [{"id": "a", "tagid": "/1234/slot-1", "banner": {"w": 300, "h": 250}, "bidfloor": 0.01}]
    request = pb.GetOpenRtbFloorsRequest(
        bid_request=json.dumps({"id": "b1", "imp": imps}), risk=0.3, dry_run=True
    )
    response = gateway.stub.GetOpenRtbFloors(request)
    native = gateway.stub.GetFloors(floors_request(impressions=response.impressions))
    assert (response.id, response.model_version) == ("b1", "1")
    assert response.floors == native.floors and response.floors[0].floor > 0.01


def test_a_long_page_is_not_copied_for_a_thousand_imps(tmp_path):
    def asked(page_bytes):
        site = {"page": "https://news.example/" + "x" * page_bytes}
        return pb.GetOpenRtbFloorsRequest(
            bid_request=json.dumps({"imp": [{}] * 1000, "site": site})
        )

    with Gateway(tmp_path, tmp_path) as gateway:
        assert len(gateway.stub.GetOpenRtbFloors(asked(2000)).floors) == 1000
        before = gateway.peak_megabytes()
        for page_bytes in (16_000, 1_000_000):
            code, message = refusal(gateway.stub.GetOpenRtbFloors, asked(page_bytes))
            assert code == INVALID and "for 1,000 impressions is more than the limit" in message
        assert gateway.peak_megabytes() < before + 50


def test_calls_that_arrive_together_are_answered_as_if_alone(gateway):
    imps = [{"id": "a"}, {"id": "b", "bidfloorcur": "EUR"}, {"id": "c", "bidfloorcur": "JPY"}]
    bid_request = pb.GetOpenRtbFloorsRequest(bid_request=json.dumps({"imp": imps}), dry_run=True)
    bid_request.objective = pb.OBJECTIVE_RISK  # It has no risk, so it fails only when priced.
    calls = [
        ("GetFloors", floors_request(3, id="a")),
        ("GetFloors", floors_request(2, currency="JPY")),
        ("GetOpenRtbFloors", bid_request),
        ("GetFloors", floors_request(1, auction="AUCTION_SECOND_PRICE")),
        ("GetFloors", floors_request(0)),
        ("GetFloors", floors_request(2, risk=None, objective="OBJECTIVE_RISK")),
        ("GetFloors", floors_request(2, risk=7)),
        ("GetFloors", floors_request(5, currency="EUR", risk=0.6)),
    ]
    with Caller(gateway.address) as caller:

        def send(method, request):
            stream = caller.start(f"/floorcast.v1.FloorService/{method}")
            caller.send(stream, framed(request.SerializeToString()))
            return stream

        alone = [caller.reply(send(*call)) for call in calls]
        streams = [send(*call) for call in calls]
        together = [caller.reply(stream) for stream in streams]
    assert [reply.status for reply in alone] == [0, 3, 3, 0, 0, 3, 3, 0]
    assert [(r.fields, r.data) for r in together] == [(r.fields, r.data) for r in alone]


def test_the_health_of_an_unknown_service(gateway):
    health = health_pb2_grpc.HealthStub(gateway.channel())
    request = health_pb2.HealthCheckRequest(service="other")
    assert refusal(health.Check, request)[0] == grpc.StatusCode.NOT_FOUND
    assert next(health.Watch(request)).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN


def test_health_and_reflection(gateway):
    channel = gateway.channel()
    for service in ("", "floorcast.v1.FloorService"):
        request = health_pb2.HealthCheckRequest(service=service)
        status = health_pb2_grpc.HealthStub(channel).Check(request).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert "floorcast.v1.FloorService" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("floorcast.v1.Floor").package == "floorcast.v1"
    assert [gateway.get(path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]


def test_metrics_are_summed_over_workers(gateway):
    def read():
        return [
            gateway.metric("calls_total", method="GetFloors", code="OK"),
            gateway.metric("calls_total", method="GetFloors", code="INVALID_ARGUMENT"),
            gateway.metric("call_seconds_count", method="GetFloors"),
            gateway.metric("floors_total", auction="first"),
            gateway.metric("floor_cpm_bucket", auction="first", le="+Inf"),
            gateway.metric("values_total", field="placement_id"),
            gateway.metric("unseen_values_total", field="placement_id"),
            gateway.metric("floor_cpm_sum", auction="first"),
        ]

    before, request = read(), floors_request(3)
    request.impressions[0].placement.id = "never seen"
    for _ in range(20):  # All on one worker twice in a million.
        stub = gateway.connect()
        total = sum(floor.floor for floor in stub.GetFloors(request).floors)
        refusal(stub.GetFloors, floors_request(risk=2))
    added = [after - earlier for after, earlier in zip(read(), before, strict=True)]
    assert added == pytest.approx([20, 20, 20, 60, 60, 60, 20, 20 * total])
    assert gateway.metric("workers") == 2
    assert gateway.metric("model_version", auction="first") == 1
    assert 0 < gateway.metric("model_age_seconds", auction="first") < 3600


def test_the_log_is_json_and_holds_no_user_id(gateway):
    gateway.stub.GetFloors(floors_request(5))
    refusal(gateway.stub.GetFloors, floors_request(5, risk=2))
    assert all({"time", "level", "event"} <= json.loads(line).keys() for line in gateway.log)
    assert "user-" not in "".join(gateway.log) + gateway.get("/metrics")[1]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_the_gateway_loads_no_training_library(gateway):
    for pid in (gateway.process.pid, gateway.events("model_loaded")[0]["pid"]):
        libraries = Path(f"/proc/{pid}/maps").read_text()
        assert "pydantic_core" in libraries
        assert not re.search(r"/(tensorflow|scipy|_?polars\w*)/", libraries)


def test_score_gives_the_same_answers_through_the_gateway(gateway, trained, tmp_path):
    log, local, remote = (tmp_path / f"{name}.csv" for name in ("log", "local", "remote"))
    floorcast("simulate", "--auction", "first", "--rows", 250, "--seed", 3, "--out", log)
    score = ("score", log, "--auction", "first", "--risk", 0.3, "--config", gateway.config)
    floorcast(*score, "--models", trained.parent, "--out", local)
    floorcast(*score, "--server", gateway.address, "--out", remote)
    assert remote.read_text() == local.read_text()


def example(language, containing, gateway):
    blocks = re.findall(rf"```{language}\n(.*?)```", API_PAGE.read_text(), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block.replace("localhost:50051", gateway.address)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_example(gateway):
    printed = subprocess.check_output(example("sh", "grpcurl", gateway), shell=True)
    (floor,) = json.loads(printed)["floors"]
    assert floor["floor"] >= 0.8 and floor["reason"].startswith("REASON_")


def test_the_python_example(models, tmp_path):
    with Gateway(models, tmp_path) as own:
        names = {}
        exec(example("python", "FloorClient", own).replace("timeout=0.02", "timeout=30"), names)
        assert names["answer"].model_version == "1"
        assert own.metric("outcomes_total", result="accepted") == 1
