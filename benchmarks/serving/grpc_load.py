"""Cheap gRPC load: h2load at full speed, and a bare HTTP/2 client at a set rate."""

import random
import re
import socket
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass

import grpc

from tests.server.framing import framed

DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4


@dataclass(frozen=True)
class Call:
    address: str
    path: str
    request: bytes
    # More than one makes it a stream.
    messages: int = 1
    connections: int = 4
    # On each connection.
    in_flight: int = 16

    def once(self, timeout: float = 60) -> bytes:
        """The response. It waits for the server to come up, and raises if the call fails."""
        retry = [(f"grpc.{which}_reconnect_backoff_ms", 100) for which in ("initial", "max")]
        with grpc.insecure_channel(self.address, retry) as channel:
            return channel.unary_unary(self.path)(self.request, timeout, wait_for_ready=True)


def answers_a_second(call: Call, seconds: float) -> float:
    """h2load does not read gRPC statuses, so answers are counted by the bytes that come back."""
    answer_bytes = len(framed(call.once()))
    with tempfile.NamedTemporaryFile() as body:
        body.write(framed(call.request) * call.messages)
        body.flush()
        options = ["-D", f"{round(1000 * seconds)}ms", "-m", str(call.in_flight), "-d", body.name]
        options += ["-c", str(call.connections)]
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        url = f"http://{call.address}{call.path}"
        printed = subprocess.check_output(["h2load", *options, *headers, url], text=True)
    (data,) = re.findall(r"\((\d+)\) data", printed)
    return int(data) / answer_bytes / seconds


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def call_frames(stream: int, header_block: bytes, request: bytes) -> bytes:
    start = _frame(HEADERS, END_HEADERS, stream, header_block)
    return start + _frame(DATA, END_STREAM, stream, framed(request))


def split_frames(data: bytes) -> tuple[list[tuple[int, int, int, bytes]], bytes]:
    """The type, flags, stream and payload of each whole frame, and the bytes that are left."""
    frames, at = [], 0
    while (end := at + 9 + int.from_bytes(data[at : at + 3])) <= len(data):
        frames.append((*struct.unpack_from(">BBI", data, at + 3), data[at + 9 : end]))
        at = end
    return frames, data[at:]


def header_blocks(call: Call, more: dict[str, str]) -> tuple[bytes, bytes]:
    """The first call's, which puts the fields in HPACK's table, and that of the rest."""
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": call.path,
        ":authority": call.address,
        "content-type": "application/grpc",
        "te": "trailers",
        **more,
    }
    literal = b"".join(
        bytes([0x40, len(name), *name.encode(), len(value), *value.encode()])
        for name, value in fields.items()
    )
    return literal, bytes(0x80 | 62 + back for back in reversed(range(len(fields))))


def connect(call: Call) -> socket.socket:
    host, _, port = call.address.rpartition(":")
    connection = socket.create_connection((host, int(port)))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    window = _frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 2**30))
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(SETTINGS, 0, 0) + window)
    connection.recv(1, socket.MSG_PEEK)
    return connection


def open_loop_latencies(call: Call, rate: float, seconds: float) -> list[float]:
    """Send small calls at Poisson times, answered or not, and time each from when it was due.

    h2load cannot do this: it sends in bursts, 10 ms apart. A call with no answer takes forever.
    """
    headers, indexed = header_blocks(call, {})
    size, rng = len(framed(call.request)), random.Random(0)
    with connect(call) as connection:
        due = time.perf_counter() + 0.05
        end, stream, credit, received = due + seconds, 1, 65_535, b""
        waiting: dict[int, float] = {}
        latencies = []
        while (now := time.perf_counter()) < end + 1 and (due < end or waiting):
            if due <= min(now, end) and credit >= size:
                connection.sendall(call_frames(stream, headers, call.request))
                waiting[stream], headers, credit = due, indexed, credit - size
                stream, due = stream + 2, due + rng.expovariate(rate)
            try:
                received += connection.recv(65_536, socket.MSG_DONTWAIT)
            except BlockingIOError:
                continue
            frames, received = split_frames(received)
            for kind, flags, number, payload in frames:
                if kind == DATA and number in waiting:
                    latencies.append(time.perf_counter() - waiting.pop(number))
                elif kind == WINDOW_UPDATE and number == 0:
                    credit += int.from_bytes(payload)
                elif kind in (SETTINGS, PING) and not flags & ACK:
                    connection.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
    unsent = round(max(0, end - due) * rate)
    return latencies + [float("inf")] * (len(waiting) + unsent)
