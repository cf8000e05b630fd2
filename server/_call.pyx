"""Where the service and a transport meet: methods, calls, and the requests that calls carry.

Messages are serialised. Use all of this on the event loop's thread alone.
"""

from floorcast.server.status import status_of

cimport cython
from cpython.time cimport monotonic

# How far a stream is read ahead of its answers.
cdef enum:
    READ_AHEAD = 128
    READ_AHEAD_BYTES = 32_768


@cython.final
cdef class Method:
    """`handle` takes each Request, and must answer or refuse those of one call in order.

    With an `error_response`, a refusal is one more response and the call goes on.
    """

    def __init__(
        self,
        handle,
        counters=None,
        *,
        streams_requests=False,
        streams_responses=False,
        on_begin=None,
        on_end=None,
        error_response=None,
    ):
        self.handle, self.counters = handle, counters or CallCounters()
        self.streams_requests, self.streams_responses = streams_requests, streams_responses
        self.on_begin, self.on_end, self.error_response = on_begin, on_end, error_response


cdef class Call:
    """A transport subclasses this with `write` and `write_status`, neither of which may raise."""

    cpdef begin(self, Method method, double deadline):
        self.method, self.deadline, self.receiving = method, deadline, True
        if method.on_begin is not None:
            method.on_begin(self)

    cpdef bint has_room(self):
        """Whether a stream's next request should be received now."""
        return self.unanswered < READ_AHEAD and self.unanswered_bytes < READ_AHEAD_BYTES

    cpdef receive(self, bytes message):
        cdef Request request = Request.__new__(Request)
        request.call, request.message, request.arrived = self, message, monotonic()
        self.receiving = self.method.streams_requests
        self.unanswered += 1
        self.unanswered_bytes += len(message)
        try:
            self.method.handle(request)
        except Exception as error:
            request.fail(error)

    cpdef stop_receiving(self, int status=0, str cause=""):
        """End with this status, after the answers that are under way."""
        if self.receiving:
            self.receiving, self.last_status, self.last_cause = False, status, cause
            if not self.unanswered:
                self.end(status, cause)

    cpdef end(self, int status, str cause):
        if not self.ended:
            self.forget()
            self.write_status(status, cause)

    cpdef forget(self):
        """Write nothing more. A transport calls this when the caller has gone."""
        if not self.ended:
            self.receiving, self.ended = False, True
            if self.method is not None and self.method.on_end is not None:
                self.method.on_end(self)

    cpdef write(self, bytes response):
        raise NotImplementedError

    cpdef write_status(self, int status, str cause):
        raise NotImplementedError


@cython.final
cdef class Request:
    """One message from a caller."""

    cpdef answer(self, bytes response):
        self.call.method.counters.count_answer(monotonic() - self.arrived)
        self.reply(response)

    cpdef refuse(self, int status, str cause):
        cdef Method method = self.call.method
        method.counters.statuses[status] += 1
        if method.error_response is None or self.call.ended:
            self.call.end(status, cause)
        else:
            self.reply(method.error_response(self.message, status, cause))

    cpdef fail(self, error):
        status, cause = status_of(error)
        self.refuse(status, cause)

    cdef reply(self, bytes response):
        cdef Call call = self.call
        call.unanswered -= 1
        call.unanswered_bytes -= len(self.message)
        if not call.ended:
            call.write(response)
            if not (call.receiving or call.unanswered):
                call.end(call.last_status, call.last_cause or "")
