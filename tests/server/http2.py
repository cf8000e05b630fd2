"""A bare HTTP/2 caller, for what gRPC's own clients never do. It is built on h2, not ngh2."""

import socket
from collections import defaultdict
from dataclasses import dataclass, field

import h2.connection
from h2 import events
from h2.config import H2Configuration

from tests.gateway import PATIENCE

GET_FLOORS = "/floorcast.v1.FloorService/GetFloors"
STREAM_FLOORS = "/floorcast.v1.FloorService/StreamFloors"


@dataclass
class Reply:
    # The headers and the trailers together.
    fields: dict = field(default_factory=dict)
    data: bytes = b""
    ended: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.fields["grpc-status"])


class Caller:
    """Use it in a `with`. It grants no more room for answers than HTTP/2 starts with."""

    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.http2 = h2.connection.H2Connection(H2Configuration(header_encoding="ascii"))
        self.http2.initiate_connection()
        self.replies, self.events = defaultdict(Reply), []
        self.settle()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def start(self, path=GET_FLOORS, fields=(), end=False):
        usual = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "floors"}
        usual |= {"content-type": "application/grpc", "te": "trailers"}
        stream = self.http2.get_next_available_stream_id()
        self.http2.send_headers(stream, list((usual | dict(fields)).items()), end_stream=end)
        return stream

    def send(self, stream, data, end=True, frame_bytes=16_384):
        """Send as flow control allows, unless the call is ended first."""
        reply, window = self.replies[stream], self.http2.local_flow_control_window
        for start in range(0, len(data), frame_bytes):
            piece = data[start : start + frame_bytes]
            while not (reply.ended or window(stream) >= len(piece)):
                self.flush()
                self.read()
            if reply.ended:
                return
            self.http2.send_data(stream, piece)
        if end:
            self.http2.end_stream(stream)

    def call(self, data, **options):
        stream = self.start(**options)
        self.send(stream, data)
        return self.reply(stream)

    def reply(self, stream):
        self.until(lambda: self.replies[stream].ended)
        return self.replies[stream]

    def settle(self):
        """Wait until the server has read all that was sent."""
        self.http2.ping(b"settling")
        earlier = self.count(events.PingAckReceived)
        self.until(lambda: self.count(events.PingAckReceived) > earlier)

    def count(self, kind):
        return sum(isinstance(event, kind) for event in self.events)

    def flush(self):
        self.socket.sendall(self.http2.data_to_send())

    def until(self, check):
        self.flush()
        while not check():
            self.read()

    def read(self):
        if not (data := self.socket.recv(2**16)):
            raise ConnectionResetError
        for event in self.http2.receive_data(data):
            match event:
                case events.ResponseReceived() | events.TrailersReceived():
                    self.replies[event.stream_id].fields |= dict(event.headers)
                case events.DataReceived():
                    self.replies[event.stream_id].data += event.data
                case events.StreamEnded():
                    self.replies[event.stream_id].ended = True
                case events.StreamReset():
                    reply = self.replies[event.stream_id]
                    reply.ended, reply.reset = True, event.error_code
                case _:
                    self.events.append(event)
