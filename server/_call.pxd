cimport cython

from floorcast.server._call_counters cimport CallCounters


@cython.final
cdef class Method:
    cdef readonly bint streams_requests, streams_responses
    cdef object handle, on_begin, on_end, error_response
    cdef CallCounters counters


cdef class Call:
    cdef readonly Method method
    # On the monotonic clock. It is infinite if the caller set none.
    cdef readonly double deadline
    cdef readonly bint receiving, ended
    cdef Py_ssize_t unanswered, unanswered_bytes
    cdef int last_status
    cdef str last_cause

    cpdef begin(self, Method method, double deadline)
    cpdef bint has_room(self)
    cpdef receive(self, bytes message)
    cpdef stop_receiving(self, int status=*, str cause=*)
    cpdef end(self, int status, str cause)
    cpdef forget(self)
    cpdef write(self, bytes response)
    cpdef write_status(self, int status, str cause)


@cython.final
cdef class Request:
    cdef readonly Call call
    cdef readonly bytes message
    cdef double arrived
    # Set if the message is not a GetFloorsRequest; see Batcher.submit.
    cdef object translate

    cpdef answer(self, bytes response)
    cpdef refuse(self, int status, str cause)
    cpdef fail(self, error)
    cdef reply(self, bytes response)
