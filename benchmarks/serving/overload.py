"""Sends calls with a deadline at a set rate, even far past capacity, and sees what becomes of each.

Calls go out in prebuilt runs and replies are parsed afterwards, so one core can send them all.
"""

import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from socket import socket

import numpy as np

from benchmarks.serving.grpc_load import (
    DATA,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    Call,
    call_frames,
    connect,
    header_blocks,
    split_frames,
)

CONNECTIONS, MOST_IN_FLIGHT = 8, 2000
SEND_EVERY_SECONDS = 0.0002
# The type, the flags and the first byte of the stream's number, in the frame that ends a call.
CALL_END = bytes([HEADERS, END_STREAM | END_HEADERS, 0])


@dataclass
class Sender:
    connection: socket
    # When each run of calls was due, and how many it had.
    runs: list[tuple[float, int]] = field(default_factory=list)
    received: list[tuple[float, bytes]] = field(default_factory=list)
    unsent: bytearray = field(default_factory=bytearray)
    started: int = 0
    ended: int = 0

    def add(self, frames: bytes, id_places: list[int], count: int, due: float) -> None:
        calls = np.tile(np.frombuffer(frames, np.uint8), (count, 1))
        ids = (2 * np.arange(self.started, self.started + count) + 1).astype(">u4")
        for place in id_places:
            calls[:, place : place + 4] = ids.view(np.uint8).reshape(count, 4)
        self.unsent += calls.data
        self.runs.append((due, count))
        self.started += count

    def exchange(self) -> None:
        with suppress(BlockingIOError):
            if self.unsent:
                del self.unsent[: self.connection.send(self.unsent)]
        with suppress(BlockingIOError):
            if self.started > self.ended:
                data = self.connection.recv(2**17)
                self.received.append((time.perf_counter(), data))
                self.ended += data.count(CALL_END)

    def waits(self) -> dict[bool, list[float]]:
        """Seconds from when each call was due to its end, by whether it was answered."""
        due = np.repeat(*zip(*self.runs, strict=True))
        waits, answered, rest = defaultdict(list), set(), b""
        for at, data in self.received:
            frames, rest = split_frames(rest + data)
            for kind, flags, stream, _ in frames:
                if kind == DATA:
                    answered.add(stream)
                elif kind == HEADERS and flags & END_STREAM:
                    waits[stream in answered].append(at - due[stream // 2])
        return waits


def overload(call: Call, rate: float, seconds: float, deadline_ms: int) -> dict[str, float]:
    """Calls that were due when every connection was full count as neither answered nor refused."""

    def prebuilt(block: bytes) -> tuple[bytes, list[int]]:
        return call_frames(1, block, call.request), [5, 9 + len(block) + 5]

    first, later = map(prebuilt, header_blocks(call, {"grpc-timeout": f"{deadline_ms}m"}))
    with ExitStack() as stack:
        senders = [Sender(stack.enter_context(connect(call))) for _ in range(CONNECTIONS)]
        for sender in senders:
            sender.connection.setblocking(False)
            sender.add(*first, 1, time.perf_counter())
        start, offered, turn = time.perf_counter(), 0, 0
        while (now := time.perf_counter()) < start + seconds + 0.5:
            count = int(min(now - start, seconds) * rate) - offered
            if count >= max(1, rate * SEND_EVERY_SECONDS):
                sender, turn = senders[turn % CONNECTIONS], turn + 1
                room = MOST_IN_FLIGHT - sender.started + sender.ended
                if room > 0:
                    sender.add(*later, min(count, room), start + offered / rate)
                offered += count
            for sender in senders:
                sender.exchange()
    waits = [sender.waits() for sender in senders]
    answered, refused = (1000 * np.concatenate([w[kind] for w in waits]) for kind in (True, False))
    in_time = np.count_nonzero(answered <= deadline_ms)
    return {
        "answered in time, a second": in_time / seconds,
        "answered in time, % of answers": 100 * in_time / max(len(answered), 1),
        "refused, % of calls": 100 * len(refused) / offered,
        "refused, p99 ms": float(np.quantile(refused, 0.99)) if len(refused) else 0,
        "never ended, % of calls": 100 * max(0, 1 - (len(answered) + len(refused)) / offered),
    }
