import json
import os
import queue
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from floorcast.protos import floors_pb2 as pb
from floorcast.server.status import Status
from tests.gateway import PATIENCE, Gateway, direct_only, eventually, floors_request, freeze
from tests.server.framing import framed
from tests.server.http2 import GET_FLOORS, Caller

OK, EXHAUSTED = grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED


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
        call, (worker,) = gateway.channel().unary_unary(GET_FLOORS), gateway.worker_ids()

        def some_are_skipped():
            answered = gateway.metric("calls_total", code="OK")
            wave = [call.future(large, timeout=0.5) for _ in range(100)]
            # A stall that the worker could not foresee when it admitted them.
            wave[3].exception()
            freeze(worker)
            for each in wave:
                each.exception()
            os.kill(worker, signal.SIGCONT)
            eventually(lambda: call.future(large, timeout=PATIENCE).exception() is None)
            assert gateway.metric("calls_total", code="OK") > answered
            return gateway.metric("calls_total", code="DEADLINE_EXCEEDED")

        eventually(some_are_skipped)
        assert gateway.metric("floors_total") == 1000 * gateway.metric("calls_total", code="OK")


@direct_only
def test_small_calls_that_would_miss_their_deadline_are_refused_first(models, tmp_path):
    body = framed(floors_request(10).SerializeToString())
    with (
        Gateway(models, tmp_path, "serve.max_backlog_ms = 1e6") as gateway,
        Caller(gateway.address) as caller,
    ):
        caller.http2.increment_flow_control_window(2**30)

        def statuses(fields):
            streams = []
            for _ in range(3000):
                streams.append(caller.start(fields=fields))
                caller.send(streams[-1], body)
            return {caller.reply(stream).fields.get("grpc-status") for stream in streams}

        assert statuses({}) == {"0"}
        eventually(lambda: statuses({"grpc-timeout": "20m"}) >= {"0", "8"})


def test_calls_with_no_body_block_nobody(models, tmp_path):
    with Gateway(models, tmp_path) as gateway, Caller(gateway.address) as caller:
        streams = [caller.start() for _ in range(1600)]
        caller.settle()
        assert is_healthy(gateway)
        assert gateway.stub.GetFloors(floors_request(), timeout=PATIENCE).floors
        caller.send(streams[-1], framed(floors_request().SerializeToString()))
        assert caller.reply(streams[-1]).status == Status.OK


def test_callers_that_check_health_themselves_block_nobody(models, tmp_path):
    config = {
        "loadBalancingConfig": [{"round_robin": {}}],
        "healthCheckConfig": {"serviceName": "floorcast.v1.FloorService"},
    }
    options = [("grpc.service_config", json.dumps(config)), ("grpc.use_local_subchannel_pool", 1)]
    message = floors_request().SerializeToString()

    def connect_and_call(_):
        with grpc.insecure_channel(gateway.address, options) as channel:
            return channel.unary_unary(GET_FLOORS)(message, PATIENCE, wait_for_ready=True)

    with Gateway(models, tmp_path) as gateway, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(connect_and_call, range(300)))
        gateway.process.terminate()
        assert gateway.process.wait(PATIENCE) == 0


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
