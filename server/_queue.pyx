"""The requests that wait to be priced. It admits only those that it can answer in good time."""

from collections import deque

from floorcast.server.status import Status

cimport cython
from cpython.time cimport monotonic
from libc.math cimport fmax, fmin

# A request's weight is its bytes, and this many more for the work that every request takes.
cdef Py_ssize_t CALL_WEIGHT = 200
# A backlog this light is never overload, and a batch this light says little about the speed.
cdef Py_ssize_t LIGHT = 16_384
# The least cost bounds the queue's memory, whatever the requests hold.
cdef double USUAL_SECONDS_A_BYTE = 20e-9, LEAST_SECONDS_A_BYTE = 1e-9
# The weight of the latest batch in the average cost, and the most that it may exceed it by, so
# that one stall of the machine does not look like a lasting overload.
cdef double SMOOTHING = 0.1, LARGEST_SURPRISE = 3
# The rest of a caller's time is kept for the network, the wait to be read, and the pricing itself.
cdef double SHARE_OF_DEADLINE = 1.0 / 3


cdef inline Py_ssize_t weight_of(Request request) noexcept:
    return len(request.message) + CALL_WEIGHT


cdef dismiss(Request request):
    late = request.call.deadline <= monotonic()
    request.refuse(Status.DEADLINE_EXCEEDED if late else Status.CANCELLED, "")


@cython.final
cdef class RequestQueue:
    def __init__(self):
        self.waiting, self.seconds_a_byte = deque(), USUAL_SECONDS_A_BYTE

    cdef bint admit(self, Request request) except -1:
        # A refusal must not overtake the earlier answers of its stream, which are few.
        if request.call.unanswered == 1 and self.is_too_long_for(request):
            if 2 * self.admitted_since_sweep < len(self.waiting):
                return False
            self.sweep()
            if self.is_too_long_for(request):
                return False
        self.waiting.append(request)
        self.weight += weight_of(request)
        self.admitted_since_sweep += 1
        return True

    cdef bint is_too_long_for(self, Request request) noexcept:
        cdef double wait = fmax(self.lag, self.weight * self.seconds_a_byte)
        cdef double patience = SHARE_OF_DEADLINE * (request.call.deadline - request.arrived)
        return self.weight > LIGHT and wait > fmin(self.max_backlog, patience)

    cdef sweep(self):
        """Drop the requests whose callers have gone, so that they keep nobody else out."""
        cdef Request request
        waiting, self.waiting, self.admitted_since_sweep = self.waiting, deque(), 0
        for request in waiting:
            if request.call.ended:
                self.weight -= weight_of(request)
                dismiss(request)
            else:
                self.waiting.append(request)

    cdef Request take(self):
        """The oldest request whose caller is still there, or None."""
        cdef Request request
        while self.weight:
            request = self.waiting.popleft()
            self.weight -= weight_of(request)
            if not request.call.ended:
                self.taken_weight += weight_of(request)
                return request
            dismiss(request)
        return None

    cdef finish_batch(self, double started):
        """Learn from the time that the requests taken since the last batch took."""
        cdef double cost, now = monotonic()
        # A backlog also waits while the loop reads and refuses between batches.
        cdef double seconds = now - (self.finished if self.lag else started)
        if self.taken_weight >= LIGHT:
            cost = fmin(seconds / self.taken_weight, LARGEST_SURPRISE * self.seconds_a_byte)
            cost = fmax(cost, LEAST_SECONDS_A_BYTE)
            self.seconds_a_byte += SMOOTHING * (cost - self.seconds_a_byte)
        self.taken_weight, self.finished = 0, now
        self.lag = now - (<Request>self.waiting[0]).arrived if self.weight else 0
