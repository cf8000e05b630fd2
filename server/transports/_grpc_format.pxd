cimport cython


cdef struct RequestHeaders:
    bint is_post
    bint is_grpc
    # In seconds. It is infinite if there is none, and NaN if it cannot be read.
    double timeout


@cython.final
cdef class MessageReader:
    cdef object held
    cdef Py_ssize_t start, size, limit
    cdef bytes encoding

    cdef feed(self, bytes data)
    cdef Py_ssize_t next_size(self) except -1
    cdef bytes take(self)
    cdef clear(self)
    cdef const unsigned char* front(self) noexcept


cdef bytes read_headers(tuple fields, RequestHeaders* headers, MessageReader reader)
cdef bytes framed(bytes message)
cdef tuple status_fields(int status, str cause)
