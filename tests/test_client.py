import math
import os
import signal
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

import grpc
import pytest

from floorcast.client import FloorClient
from floorcast.protos import floors_pb2 as pb
from tests.gateway import PATIENCE, Gateway, eventually, floors_request, freeze

REQUEST = floors_request(
    impressions=[
        {"id": "own", "current_floor": 0},
        {"id": "default", "bidders": ["a", "b"]},
        {"id": "minimum", "current_floor": 0.2, "min_floor": 0.4},
        {"id": "header", "current_floor": 0.2, "header_bids": [{"price": 0.9}, {"price": 0.3}]},
    ]
)


def prices(answer):
    by_bidder = {each.bidder: each.floor for floor in answer.floors for each in floor.bidder_floors}
    return {floor.impression_id: floor.floor for floor in answer.floors} | by_bidder


def test_a_stuck_or_dead_gateway_gives_the_same_fallback_floors(tmp_path, caplog):
    with (
        Gateway(tmp_path, tmp_path, "policy.default_floor = 0.1") as gateway,
        FloorClient(gateway.address, timeout=0.05, default_floor=0.1) as client,
    ):
        assert client.wait_until_ready(PATIENCE)
        live = client.get_floors(REQUEST, timeout=PATIENCE)
        assert live.error is None
        singles = {"own": 0, "default": 0.1, "minimum": 0.4, "header": 0.9}
        assert prices(live) == singles | {"a": 0.1, "b": 0.1}

        worker = gateway.worker_ids()[0]
        freeze(worker)
        try:
            stuck = [client.get_floors(REQUEST) for _ in range(3)][-1]
        finally:
            os.kill(worker, signal.SIGCONT)
        assert stuck.error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert prices(stuck) == prices(live) and len(caplog.records) == 1
        assert not any(floor.arm or floor.reason for floor in stuck.floors)

        gateway.stop()
        dead = client.get_floors(REQUEST, timeout=PATIENCE)
        assert dead.error.code() == grpc.StatusCode.UNAVAILABLE and prices(dead) == prices(live)
        assert not client.wait_until_ready(0.05)
        with pytest.raises(grpc.RpcError):
            client.report_outcomes(pb.ReportOutcomesRequest(auction=1))

        with Gateway(tmp_path, tmp_path, options=["--port", gateway.address.rpartition(":")[2]]):
            eventually(lambda: client.get_floors(REQUEST).error is None)


def test_a_refused_request_still_gets_a_usable_floor(tmp_path):
    request = floors_request(impressions=[{"current_floor": math.nan, "min_floor": math.inf}])
    with (
        Gateway(tmp_path, tmp_path) as gateway,
        FloorClient(gateway.address, timeout=PATIENCE, default_floor=0.1) as client,
    ):
        answer = client.get_floors(request)
    assert answer.error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert answer.floors[0].floor == 0.1


@contextmanager
def name_server(addresses):
    """A DNS server that answers every question for IPv4 with `addresses`. Yields its port."""

    class Answers(socketserver.BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            question = query[12 : query.index(0, 12) + 5]
            known = addresses if question.endswith(b"\0\1\0\1") else []
            header = query[:2] + struct.pack(">5H", 0x8180, 1, len(known), 0, 0)
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4)
            records = b"".join(record + socket.inet_aton(each) for each in known)
            connection.sendto(header + question + records, self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Answers) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_the_name_is_looked_up_again_when_every_replica_is_replaced(tmp_path):
    addresses = ["127.0.0.1"]
    with Gateway(tmp_path, tmp_path) as old, name_server(addresses) as dns_port:
        port = old.address.rpartition(":")[2]
        with (
            Gateway(tmp_path, tmp_path, options=["--host", "127.0.0.2", "--port", port]),
            FloorClient(f"dns://127.0.0.1:{dns_port}/floors.test:{port}", timeout=5) as client,
        ):
            assert client.get_floors(REQUEST).error is None
            addresses[:] = ["127.0.0.2"]
            old.stop()
            # gRPC's default would wait for 30 s.
            assert client.wait_until_ready(20)
            assert client.get_floors(REQUEST).error is None
