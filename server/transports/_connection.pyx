"""One caller's connection: gRPC calls on HTTP/2 streams. Only this file knows ngh2.

libnghttp2, under it, does the framing, the header compression and the flow control.
"""

import ngh2

from floorcast.server.log import log_bug
from floorcast.server.status import Status
from floorcast.server.transports._grpc_format import ENCODING_FIELDS, RESPONSE_FIELDS, FormatError

cimport cython
from cpython.time cimport monotonic
from libc.math cimport INFINITY, isnan

from floorcast.server._call cimport Call
from floorcast.server.transports._grpc_format cimport (
    MessageReader, RequestHeaders, framed, read_headers, status_fields,
)

cdef enum:
    MOST_CALLS = 4096
    HEADER_BYTES = 16_384
    STREAM_WINDOW = 262_144
    # Wide, so that a stalled stream holds up no other. The transport's budget bounds the memory.
    CONNECTION_WINDOW = 1 << 30
    # A stream is read no further while this much of its answers waits for the caller.
    UNSENT_BYTES = 65_536
    # About what an open call takes, here and in libnghttp2.
    CALL_BYTES = 1024
    # Compressed headers expand, so input is parsed this much at a time.
    PIECE_BYTES = 32_768

# Callers cancel every call that misses its deadline, which the usual limits take for an attack.
# Such a call costs less than one that is answered.
UNLIMITED = (2**32, 2**32)
CONFIGURATION = ngh2.Configuration(
    auto_window_update=False,
    max_inbound_header_list_size=HEADER_BYTES,
    stream_reset_rate_limit=UNLIMITED,
    glitch_rate_limit=UNLIMITED,
)
SETTINGS = {
    ngh2.Setting.MAX_CONCURRENT_STREAMS: MOST_CALLS,
    ngh2.Setting.MAX_HEADER_LIST_SIZE: HEADER_BYTES,
    ngh2.Setting.INITIAL_WINDOW_SIZE: STREAM_WINDOW,
}
cdef bytes GOAWAY_PING = b"goaway.."
cdef object RequestReceived = ngh2.RequestReceived, DataReceived = ngh2.DataReceived
cdef object StreamClosed = ngh2.StreamClosed, Http2Error = ngh2.NGH2Error
cdef tuple PLAIN_RESPONSE = RESPONSE_FIELDS
cdef tuple RESPONSE_WITH_ENCODINGS = RESPONSE_FIELDS + ENCODING_FIELDS


@cython.final
cdef class Http2Call(Call):
    cdef Connection connection
    cdef object http2, stream_id
    cdef MessageReader reader
    # Bytes for which the caller has not been given new room.
    cdef Py_ssize_t unacknowledged
    cdef bint caller_finished, has_responded

    cdef start(self, tuple fields):
        cdef RequestHeaders headers
        method = self.connection.methods.get(read_headers(fields, &headers, self.reader))
        if not (headers.is_post and headers.is_grpc):
            self.forget()
            self.respond_at_once(((b":status", b"415" if headers.is_post else b"405"),))
        elif method is None:
            self.end(Status.UNIMPLEMENTED, "there is no such method")
        elif isnan(headers.timeout):
            self.end(Status.INTERNAL, "grpc-timeout: must be a number and a unit")
        else:
            self.begin(method, self.connection.heard_at + headers.timeout)

    cdef take_data(self, bytes data, bint is_last):
        self.unacknowledged += len(data)
        self.caller_finished = is_last
        if self.receiving and data:
            self.reader.feed(data)
        self.read_messages()

    cdef bint read_messages(self) except -1:
        """Hand over what has arrived. False if a message must wait."""
        try:
            while self.receiving and self.has_next_message():
                if self.method.streams_requests and not self.can_read_on():
                    self.connection.stalled.add(self)
                    return False
                self.receive(self.reader.take())
            if self.receiving and self.caller_finished:
                if self.reader.size:
                    raise FormatError(Status.INTERNAL, "the call ended within a message")
                self.stop_receiving()
        except FormatError as error:
            self.stop_receiving(error.args[0], error.args[1])
        self.release()
        return True

    cdef bint has_next_message(self) except -1:
        cdef Py_ssize_t size = self.reader.next_size()
        if self.method.streams_requests:
            return size > 0
        if 0 < size < self.reader.size or (self.caller_finished and not self.reader.size):
            raise FormatError(Status.UNIMPLEMENTED, "the method takes exactly one request")
        return size > 0 and self.caller_finished

    cdef bint can_read_on(self) except -1:
        return self.has_room() and self.unsent_bytes() <= UNSENT_BYTES

    cdef release(self):
        if not self.receiving:
            self.reader.clear()
        if self.unacknowledged:
            amount, self.unacknowledged = self.unacknowledged, 0
            self.http2.acknowledge_received_data(amount, self.stream_id)

    cdef Py_ssize_t unsent_bytes(self) except -1:
        return self.http2.queued_body_size(self.stream_id)

    cdef tuple response_fields(self):
        return PLAIN_RESPONSE if self.reader.encoding is None else RESPONSE_WITH_ENCODINGS

    # ngh2 raises if the stream or the connection has just closed, and its event is yet to be read.
    cpdef write(self, bytes response):
        self.connection.needs_flush()
        try:
            if not self.has_responded:
                self.has_responded = True
                self.http2.send_response(self.stream_id, self.response_fields())
            self.http2.send_data(self.stream_id, framed(response))
        except Http2Error:
            pass

    cpdef write_status(self, int status, str cause):
        if not self.has_responded:
            return self.respond_at_once(self.response_fields() + status_fields(status, cause))
        self.note_end()
        try:
            self.http2.send_trailers(self.stream_id, status_fields(status, cause))
        except Http2Error:
            pass

    cdef respond_at_once(self, tuple fields):
        self.note_end()
        try:
            self.http2.send_response(self.stream_id, fields, end_stream=True)
        except Http2Error:
            pass

    cdef note_end(self):
        self.reader.clear()
        self.connection.needs_flush()
        if not self.caller_finished:
            self.connection.ended_early.add(self)

    cdef bint has_sent_status(self) except -1:
        # Trailers that follow data wait for room, even when all of the data has gone.
        return not self.has_responded or (
            not self.unsent_bytes()
            and self.http2.remote_window_size > 0
            and self.http2.stream_remote_window_size(self.stream_id) > 0
        )

    cdef cut_short(self, int status, str cause, int error_code):
        """End now, and drop any answers that the caller has left no room for."""
        if self.unsent_bytes() or self.ended:
            self.forget()
            self.reader.clear()
            self.connection.reset(self, error_code)
        else:
            self.end(status, cause)


@cython.final
cdef class Connection:
    """An asyncio protocol. `owner` is its DirectTransport, which calls `flush` once a turn."""

    cdef object owner, socket, http2
    cdef dict methods, calls
    cdef Py_ssize_t max_message_bytes
    # Streams with a message that must wait, and calls that ended before their callers finished.
    cdef set stalled, ended_early
    cdef bint flush_is_due, writing_is_paused
    cdef readonly Py_ssize_t held_bytes
    cdef readonly double heard_at, closed_at

    def __init__(self, owner, dict methods, Py_ssize_t max_message_bytes):
        self.owner, self.methods, self.max_message_bytes = owner, methods, max_message_bytes
        self.calls, self.stalled, self.ended_early = {}, set(), set()
        self.heard_at, self.closed_at = monotonic(), INFINITY

    def connection_made(self, socket):
        self.socket, self.http2 = socket, ngh2.Connection(ngh2.Role.SERVER, CONFIGURATION)
        self.http2.initiate_connection(SETTINGS)
        self.http2.set_local_window_size(CONNECTION_WINDOW)
        self.needs_flush()
        self.owner.add(self)

    def data_received(self, bytes data):
        cdef Py_ssize_t start
        if self.http2 is None:
            return
        self.heard_at = monotonic()
        self.needs_flush()
        try:
            for start in range(0, len(data), PIECE_BYTES):
                piece = data if len(data) <= PIECE_BYTES else data[start:start + PIECE_BYTES]
                self.http2.receive_data(piece)
                self.take_events()
                if self.http2 is None:
                    return
        except (Http2Error, ValueError):
            self.close()
        if len(data) > PIECE_BYTES:
            self.count_held_bytes()
            self.owner.keep_within_budget()

    def eof_received(self):
        return False

    def connection_lost(self, error):
        self.drop_calls()
        self.owner.remove(self)

    def pause_writing(self):
        # A caller that does not read is not listened to either.
        self.writing_is_paused = True
        self.socket.pause_reading()

    def resume_writing(self):
        self.writing_is_paused, self.heard_at = False, monotonic()
        self.socket.resume_reading()
        self.needs_flush()

    cdef take_events(self):
        cdef Http2Call call
        for event in <list>self.http2.events():
            kind = type(event)
            if kind is RequestReceived:
                self.start_call(event)
            elif kind is DataReceived:
                (<Http2Call?>self.calls[event.stream_id]).take_data(event.data, event.end_stream)
            elif kind is StreamClosed:
                call = self.calls.pop(event.stream_id, None)
                if call is not None:
                    self.stalled.discard(call)
                    self.ended_early.discard(call)
                    call.forget()
                    call.release()
            elif kind is ngh2.TrailersReceived:
                (<Http2Call?>self.calls[event.stream_id]).take_data(b"", True)
            elif kind is ngh2.PingAcknowledged and event.opaque_data == GOAWAY_PING:
                self.needs_flush()
                self.http2.send_goaway()
            elif kind is ngh2.ConnectionClosed:
                return self.close()

    cdef start_call(self, event):
        cdef Http2Call call = Http2Call.__new__(Http2Call)
        call.connection, call.http2, call.stream_id = self, self.http2, event.stream_id
        call.reader, call.deadline = MessageReader.__new__(MessageReader), INFINITY
        call.reader.limit, call.caller_finished = self.max_message_bytes, event.end_stream
        self.calls[call.stream_id] = call
        call.start(event.headers)
        if call.caller_finished:
            call.read_messages()

    cdef needs_flush(self):
        if not self.flush_is_due:
            self.flush_is_due = True
            self.owner.flush_soon(self)

    def flush(self):
        """Send all that is ready, in one write."""
        self.flush_is_due = False
        if self.http2 is None:
            return
        try:
            if not self.writing_is_paused:
                self.send()
                self.take_events()
                if self.stalled or self.ended_early:
                    self.follow_up()
            self.count_held_bytes()
        except Http2Error:
            self.close()
        except Exception as error:  # The other connections of this turn must still be flushed.
            log_bug(error)
            self.abort()

    cdef send(self):
        data = self.http2.data_to_send()
        if data and not self.socket.is_closing():
            self.socket.write(data)

    cdef follow_up(self):
        cdef Http2Call call
        cdef Py_ssize_t held
        # Only after the status has gone, since a reset discards what is queued.
        for call in self.ended_early.copy():
            if call.caller_finished:
                self.ended_early.discard(call)
            elif call.has_sent_status():
                self.reset(call, ngh2.ErrorCode.NO_ERROR)
        stalled, self.stalled = self.stalled, set()
        for call in stalled:
            held = call.reader.size
            if call.read_messages() or call.reader.size != held:
                self.needs_flush()

    cdef reset(self, Http2Call call, int error_code):
        self.ended_early.discard(call)
        self.needs_flush()
        try:
            self.http2.reset_stream(call.stream_id, error_code)
        except Http2Error:
            pass

    cdef count_held_bytes(self):
        cdef Http2Call call
        cdef Py_ssize_t held = CALL_BYTES * len(self.calls)
        if self.http2 is not None:
            held += self.socket.get_write_buffer_size()
        if self.calls:
            held += self.http2.queued_body_size()
            for call in self.calls.values():
                held += call.reader.size
        self.hold(held)

    cdef hold(self, Py_ssize_t held):
        if held != self.held_bytes:
            more, self.held_bytes = held - self.held_bytes, held
            self.owner.held_bytes += more

    def shed(self):
        """Free a quarter of what this connection holds, from the calls that hold the most."""
        cdef Http2Call call
        cdef Py_ssize_t freed = 0
        if self.writing_is_paused or not self.calls:
            return self.abort()
        sizes = {call: call.reader.size + call.unsent_bytes() for call in self.calls.values()}
        cause = "the gateway holds too many unfinished calls"
        for call in sorted(sizes, key=sizes.get, reverse=True):
            call.cut_short(Status.RESOURCE_EXHAUSTED, cause, ngh2.ErrorCode.ENHANCE_YOUR_CALM)
            freed += sizes[call] + CALL_BYTES
            if 4 * freed >= self.held_bytes:
                break
        # The flush that is now due counts again.
        self.hold(max(self.held_bytes - freed, 0))

    def end_expired_calls(self, double now):
        cdef Http2Call call
        for call in [call for call in self.calls.values() if call.deadline <= now]:
            call.cut_short(Status.DEADLINE_EXCEEDED, "the deadline passed", ngh2.ErrorCode.CANCEL)

    def ping(self):
        self.control("ping")

    def ask_to_leave(self):
        """Calls on their way are still taken, until a ping shows that the caller has heard."""
        self.control("send_shutdown_notice")
        self.control("ping", (GOAWAY_PING,))

    def refuse_new_calls(self):
        self.control("send_goaway")

    cdef control(self, str action, tuple arguments=()):
        if self.http2 is not None:
            self.needs_flush()
            try:
                getattr(self.http2, action)(*arguments)
            except Http2Error:
                self.close()

    cdef close(self):
        """Let the caller hang up: closing with unread input could destroy what it has not read."""
        if self.http2 is None:
            return
        try:
            self.send()
        except Http2Error:
            pass
        self.drop_calls()
        self.closed_at = monotonic()
        if not self.socket.is_closing() and self.socket.can_write_eof():
            self.socket.write_eof()

    def abort(self):
        self.drop_calls()
        self.socket.abort()

    cdef drop_calls(self):
        cdef Http2Call call
        calls, self.calls, self.http2 = self.calls, {}, None
        self.stalled.clear()
        self.ended_early.clear()
        for call in calls.values():
            call.forget()
        self.count_held_bytes()
