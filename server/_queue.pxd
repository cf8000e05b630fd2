cimport cython

from floorcast.server._call cimport Request


@cython.final
cdef class RequestQueue:
    cdef object waiting
    cdef double max_backlog
    cdef Py_ssize_t weight, taken_weight, admitted_since_sweep
    cdef double seconds_a_byte
    # When the last batch finished, and how long the next request had waited by then.
    cdef double finished, lag

    cdef bint admit(self, Request request) except -1
    cdef bint is_too_long_for(self, Request request) noexcept
    cdef sweep(self)
    cdef Request take(self)
    cdef finish_batch(self, double started)
