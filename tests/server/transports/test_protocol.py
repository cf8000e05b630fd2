"""gRPC's protocol, on the wire."""

import gzip
import socket
from contextlib import suppress
from urllib.parse import unquote

import grpc
import pytest

from floorcast.protos import floors_pb2 as pb
from floorcast.server.status import Status
from tests.gateway import PATIENCE, direct_only, floors_request, refusal
from tests.server.framing import framed
from tests.server.http2 import GET_FLOORS, STREAM_FLOORS, Caller

MESSAGE = floors_request(2).SerializeToString()
GZIP = {"grpc-encoding": "gzip"}


def compressed(packed, flag=b"\x01"):
    return flag + framed(packed)[1:]


@pytest.fixture
def caller(gateway):
    with Caller(gateway.address) as caller:
        yield caller
        assert caller.call(framed(MESSAGE)).status == Status.OK, "the connection was harmed"


@pytest.fixture
def expected(gateway):
    return framed(gateway.channel().unary_unary(GET_FLOORS)(MESSAGE))


@pytest.mark.parametrize("frame_bytes", [1, 7, 16_384])
def test_frames_need_not_line_up_with_messages(caller, expected, frame_bytes):
    for path, count in ((GET_FLOORS, 1), (STREAM_FLOORS, 3)):
        stream = caller.start(path, {"content-type": "application/grpc+proto"})
        caller.send(stream, count * framed(MESSAGE), frame_bytes=frame_bytes)
        reply = caller.reply(stream)
        assert (reply.fields[":status"], reply.status, reply.data) == ("200", 0, count * expected)
        assert reply.fields["content-type"] == "application/grpc"


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests(gateway, compression):
    request = floors_request(100)
    floors = gateway.stub.GetFloors(request).floors
    assert gateway.stub.GetFloors(request, compression=compression).floors == floors
    responses = gateway.stub.StreamFloors(iter([request] * 2), compression=compression)
    assert [response.floors for response in responses] == [floors] * 2
    large = floors_request(id="x" * 1_000_000)
    code, _ = refusal(gateway.stub.GetFloors, large, compression=compression)
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_message_need_not_use_its_calls_encoding(caller, expected):
    body = framed(MESSAGE) + compressed(gzip.compress(MESSAGE))
    reply = caller.call(body, path=STREAM_FLOORS, fields=GZIP)
    assert reply.data == 2 * expected and "gzip" in reply.fields["grpc-accept-encoding"]


def test_an_unknown_method_is_unimplemented(caller):
    assert caller.call(framed(b""), path=GET_FLOORS.lower()).status == Status.UNIMPLEMENTED


def test_a_status_message_is_escaped(caller, gateway):
    request = floors_request(currency="€%41")
    escaped = caller.call(framed(request.SerializeToString())).fields["grpc-message"]
    assert "'%E2%82%AC%2541'" in escaped
    assert refusal(gateway.stub.GetFloors, request)[1] == unquote(escaped)


@pytest.mark.parametrize("timeout", ["1H", "2M", "99S", "99000m", "99999999u"])
def test_every_unit_of_a_timeout(caller, timeout):
    assert caller.call(framed(MESSAGE), fields={"grpc-timeout": timeout}).status == Status.OK


@direct_only
@pytest.mark.parametrize(
    ("body", "fields", "status"),
    [
        (b"", {}, Status.UNIMPLEMENTED),
        (2 * framed(MESSAGE), {}, Status.UNIMPLEMENTED),
        (framed(MESSAGE)[:-1], {}, Status.INTERNAL),
        (framed(MESSAGE)[:3], {}, Status.INTERNAL),
        (b"\x00\xff\xff\xff\xff", {}, Status.RESOURCE_EXHAUSTED),
        (compressed(gzip.compress(MESSAGE)), {}, Status.INTERNAL),
        (compressed(gzip.compress(MESSAGE), b"\x02"), GZIP, Status.INTERNAL),
        (compressed(gzip.compress(MESSAGE)[:-2]), GZIP, Status.INTERNAL),
        (compressed(MESSAGE), GZIP, Status.INTERNAL),
        (compressed(MESSAGE), {"grpc-encoding": "snappy"}, Status.UNIMPLEMENTED),
        (framed(MESSAGE), {"grpc-timeout": "1n"}, Status.DEADLINE_EXCEEDED),
        *((framed(MESSAGE), {"grpc-timeout": t}, Status.INTERNAL) for t in ("S", "5", "-1S", "1s")),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else str(value),
)
def test_a_faulty_call_gets_a_status(caller, body, fields, status):
    reply = caller.call(body, fields=fields)
    assert (reply.status, reply.data) == (status, b"") and reply.fields["grpc-message"]


@direct_only
@pytest.mark.parametrize(
    ("fields", "status"),
    [({"content-type": "application/json"}, "415"), ({":method": "GET"}, "405")],
)
def test_plain_http_gets_no_success(caller, fields, status):
    assert caller.call(b"", fields=fields).fields == {":status": status}


@direct_only
def test_a_caller_that_is_still_sending_gets_its_answers_a_status_and_a_reset(caller, expected):
    stream = caller.start(STREAM_FLOORS)
    caller.send(stream, 2 * framed(MESSAGE) + b"\x00\x7f\x00\x00\x00", end=False)
    reply = caller.replies[stream]
    caller.until(lambda: reply.reset is not None)
    assert (reply.data, reply.status, reply.reset) == (2 * expected, Status.RESOURCE_EXHAUSTED, 0)


@pytest.mark.parametrize("path", [GET_FLOORS, STREAM_FLOORS])
def test_the_server_ends_a_call_at_its_deadline(caller, path):
    reply = caller.reply(caller.start(path, {"grpc-timeout": "50m"}))
    assert reply.reset == 8 or reply.status == Status.DEADLINE_EXCEEDED  # 8 is CANCEL.


def test_a_long_stream_of_small_and_large_requests_keeps_its_order(gateway):
    sizes = [1000 if number % 500 == 0 else 1 for number in range(3000)]
    requests = [floors_request(size, id=str(number)) for number, size in enumerate(sizes)]
    responses = gateway.stub.StreamFloors(iter(requests), timeout=PATIENCE)
    assert [(each.id, len(each.floors)) for each in responses] == [
        (str(number), size) for number, size in enumerate(sizes)
    ]


@pytest.mark.parametrize(
    "sent",
    [b"GET / HTTP/1.1\r\nHost: floors\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + 99 * b"\x01"],
    ids=["HTTP 1", "bad frame"],
)
def test_a_caller_that_speaks_no_http2_is_dropped(gateway, sent):
    host, _, port = gateway.address.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        connection.sendall(sent)
        with suppress(ConnectionError):
            while connection.recv(4096):  # It times out unless the gateway hangs up.
                pass
    assert gateway.stub.GetFloors(floors_request()).floors[0].reason == pb.REASON_RISK
