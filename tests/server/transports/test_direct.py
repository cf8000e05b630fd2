"""What the direct transport does by itself: it bounds memory, and finds callers that have gone."""

import asyncio
import time

import h2.events
import pytest
import uvloop

from floorcast.server.counters import WorkerCounters
from floorcast.server.process.messages import InForce, WorkerConfig
from floorcast.server.process.ports import reserved_port
from floorcast.server.reload.reloader import Reloader
from floorcast.server.service import FloorService
from floorcast.server.status import Status
from floorcast.server.transports.direct import BUDGET_BYTES, DirectTransport
from floorcast.settings import Settings
from tests.gateway import PATIENCE, Gateway, direct_only, floors_request
from tests.server.framing import framed
from tests.server.http2 import STREAM_FLOORS, Caller

pytestmark = direct_only

# Its answer echoes the ids, and so takes a megabyte too.
LARGE = framed(floors_request(impressions=[{"id": "x" * 16_000}] * 64).SerializeToString())
SMALL = framed(floors_request().SerializeToString())


@pytest.fixture
def caller(tmp_path):
    """However it behaves, the worker stays small and answers another caller."""
    settings = "serve.drain_timeout_seconds = 0"
    with (
        Gateway(tmp_path, tmp_path, settings) as gateway,
        Caller(gateway.address) as bystander,
        Caller(gateway.address) as caller,
    ):
        before, unfinished = gateway.peak_megabytes(), bystander.start()
        bystander.send(unfinished, SMALL[:9], end=False)
        bystander.settle()
        yield caller
        bystander.send(unfinished, SMALL[9:])
        assert bystander.reply(unfinished).status == Status.OK
        assert gateway.peak_megabytes() < before + 2 * BUDGET_BYTES / 2**20


def test_messages_that_never_finish(caller):
    for _ in range(300):
        caller.send(caller.start(), LARGE[:-1], end=False)
    caller.settle()
    ended = [reply.status for reply in caller.replies.values() if reply.ended]
    assert len(ended) > 200 and set(ended) == {Status.RESOURCE_EXHAUSTED}
    assert caller.call(SMALL).status == Status.OK


def test_answers_that_are_given_no_room(caller):
    for _ in range(300):
        caller.send(caller.start(), LARGE)
    caller.settle()
    assert sum(reply.ended for reply in caller.replies.values()) > 200


def test_a_stream_whose_answers_are_given_no_room_is_not_read(caller):
    stream, sent = caller.start(STREAM_FLOORS), 0
    data, window = 5 * LARGE, caller.http2.local_flow_control_window
    while room := min(window(stream), len(data) - sent):
        caller.send(stream, data[sent : sent + room], end=False, frame_bytes=min(room, 16_384))
        sent += room
        caller.settle()
        caller.settle()  # Room may be granted a turn later.
    assert sent < 3 * len(LARGE)
    # Once the caller reads, the stream goes on.
    caller.http2.increment_flow_control_window(2**30)
    caller.http2.increment_flow_control_window(2**30, stream)
    caller.send(stream, data[sent:])
    reply = caller.reply(stream)
    assert reply.status == Status.OK and reply.data.count(b"x" * 16_000) == 5 * 64


def test_a_socket_that_is_never_read(caller):
    caller.http2.increment_flow_control_window(2**30)
    small_enough = framed(
        floors_request(impressions=[{"id": "x" * 16_000}] * 3).SerializeToString()
    )
    caller.socket.settimeout(2)
    with pytest.raises(OSError):
        for _ in range(4000):
            caller.send(caller.start(), small_enough)
            caller.flush()


def test_calls_that_are_cancelled_at_once(caller):
    for number in range(20_000):
        stream = caller.start()
        caller.send(stream, SMALL[: 9 if number % 2 else None], end=not number % 2)
        caller.http2.reset_stream(stream, 8)
    caller.settle()
    assert not caller.count(h2.events.ConnectionTerminated)


def test_silent_callers_are_pinged_and_then_dropped(tmp_path):
    async def check(address):
        settings, counters = Settings(), WorkerCounters()
        config = WorkerConfig(address, tmp_path, tmp_path, None, {}, InForce(settings))
        service = FloorService(Reloader(config, counters), counters, tmp_path)
        transport = DirectTransport(service, settings.serve)
        await transport.start(address)
        run = asyncio.to_thread
        with await run(Caller, address) as silent, await run(Caller, address) as alive:
            for each in (silent, alive):
                each.start(STREAM_FLOORS)
                await run(each.settle)
            transport.check_connections(time.monotonic() + 61)
            await run(alive.until, lambda: alive.count(h2.events.PingReceived))
            await run(alive.settle)
            assert len(service.streams) == 2
            transport.check_connections(time.monotonic() + 82)
            assert len(service.streams) == 1
            await run(alive.settle)
        await transport.stop(PATIENCE)

    with reserved_port("127.0.0.1", 0) as (host, port):
        uvloop.run(check(f"{host}:{port}"))
