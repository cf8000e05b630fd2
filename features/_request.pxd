from floorcast.features._hasher cimport Impressions


cdef struct Span:
    const char* data
    Py_ssize_t size


cdef class Request:
    cdef readonly Impressions impressions
    cdef readonly int auction
    cdef readonly int objective
    cdef readonly double risk
    cdef readonly bint dry_run
    cdef readonly str currency
    cdef Span id
    cdef Span* impression_ids
    cdef bytes message


cpdef Request read_request(bytes message, Py_ssize_t max_impressions, Py_ssize_t max_field_bytes)
