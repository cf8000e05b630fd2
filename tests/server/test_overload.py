import queue
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from floorcast.protos import floors_pb2 as pb
from floorcast.server.admission import AdmissionControl, ExpiredError, OverloadError
from tests.gateway import PATIENCE, Gateway, eventually, floors_request

OK, EXHAUSTED = grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED
GET_FLOORS = "/floorcast.v1.FloorService/GetFloors"


def is_healthy(gateway):
    check = health_pb2_grpc.HealthStub(gateway.channel()).Check
    status = check(health_pb2.HealthCheckRequest(), timeout=PATIENCE).status
    return status == health_pb2.HealthCheckResponse.SERVING


def test_waves_of_overload_are_refused_and_survived(models, tmp_path):
    large = floors_request(1000).SerializeToString()
    with Gateway(models, tmp_path) as gateway:
        call, refused = gateway.channel().unary_unary(GET_FLOORS), 0
        for _ in range(4):
            wave = [call.future(large, timeout=PATIENCE) for _ in range(250)]
            assert is_healthy(gateway)
            codes = Counter(each.code() for each in wave)
            assert codes.keys() == {OK, EXHAUSTED}
            refused += codes[EXHAUSTED]
            assert all(call(large, timeout=PATIENCE) for _ in range(5))
        assert gateway.metric("calls_total", code="RESOURCE_EXHAUSTED") == refused


def test_calls_past_their_deadline_are_not_priced(models, tmp_path):
    large = floors_request(1000).SerializeToString()
    with Gateway(models, tmp_path, "serve.max_backlog_ms = 1e6") as gateway:
        call = gateway.channel().unary_unary(GET_FLOORS)

        def some_are_skipped():
            for each in [call.future(large, timeout=0.15) for _ in range(200)]:
                each.exception()
            call(large, timeout=PATIENCE)
            return gateway.metric("calls_total", code="DEADLINE_EXCEEDED")

        eventually(some_are_skipped)
        assert gateway.metric("floors_total") == 1000 * gateway.metric("calls_total", code="OK")


def test_the_gate_refuses_without_waiting_and_skips_the_expired():
    admission, release, answered = AdmissionControl(1, lambda: 1.5), threading.Event(), []

    def answer(message, _):
        answered.append(message)
        release.wait()
        return message

    with ThreadPoolExecutor() as pool:
        running = pool.submit(admission.run, answer, b"running", lambda: None)
        eventually(lambda: answered)
        others = [pool.submit(admission.run, answer, b"late", lambda: 0) for _ in range(2)]
        (refused,) = eventually(lambda: [each for each in others if each.done()])
        release.set()
    assert running.result() == b"running" and answered == [b"running"]
    assert isinstance(refused.exception(), OverloadError)
    assert {type(each.exception()) for each in others} == {OverloadError, ExpiredError}


def test_idle_and_slow_callers_starve_nobody(models, tmp_path):
    silence, large = queue.SimpleQueue(), floors_request(1000, pb.StreamFloorsRequest)
    with Gateway(models, tmp_path, "serve.max_streams = 60") as gateway:
        unsent = gateway.channel().stream_unary(GET_FLOORS)
        held = [unsent.future(iter(silence.get, None)) for _ in range(40)]
        held += [gateway.stub.StreamFloors(iter(silence.get, None)) for _ in range(58)]
        # These send without end, and never read.
        held += [gateway.connect().StreamFloors(iter(lambda: large, None)) for _ in range(2)]
        eventually(lambda: gateway.metric("open_streams") == 60)
        with pytest.raises(grpc.RpcError, match="limit of 60 streams"):
            list(gateway.stub.StreamFloors(iter([])))
        assert is_healthy(gateway)
        assert gateway.stub.GetFloors(floors_request(100), timeout=PATIENCE).floors
        # The answers that nobody reads do not pile up.
        eventually(lambda: len({gateway.metric("calls_total") for _ in range(10)}) == 1)

        for each in held:
            each.cancel()
            silence.put(None)
        eventually(lambda: gateway.metric("open_streams") == 0)
        assert len(list(gateway.stub.StreamFloors(iter([large])))) == 1
        assert gateway.metric("streams_refused_total") == 1
