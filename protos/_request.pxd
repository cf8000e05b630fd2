from floorcast.features._hasher cimport Impressions
from floorcast.protos._wire cimport Span


cdef class FloorsRequest:
    cdef readonly Impressions impressions
    cdef readonly int auction
    cdef readonly int objective
    cdef readonly double risk
    cdef readonly bint dry_run
    cdef readonly str currency
    cdef Span id
    cdef Span* impression_ids
    cdef bytes message


cpdef FloorsRequest read_request(bytes message, Py_ssize_t max_impressions, Py_ssize_t max_field_bytes)
cdef Span read_impression(
    Span rest, Impressions impressions, Py_ssize_t row, Py_ssize_t limit, str place
) except *
cdef int check_auction(int auction) except -1
cdef int check_risk(double risk) except -1
cdef too_long(str name, Py_ssize_t limit)
