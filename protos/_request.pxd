from floorcast.features._hasher cimport Impressions
from floorcast.protos._wire cimport SIZED, Entry, Span, advance

cdef enum:
    BIDDER = 10 << 3 | SIZED


cdef class FloorsRequest:
    cdef readonly Impressions impressions
    cdef readonly int auction
    cdef readonly int objective
    cdef readonly double risk
    cdef readonly bint dry_run
    cdef readonly str currency
    cdef Span id
    cdef Span* impression_ids
    cdef Span* impression_messages
    cdef bytes message


cdef inline int next_bidder(Span* impression, Span* name) except -1:
    """Take the next bidder's name off the front of an Impression. Returns 0 at its end."""
    cdef Entry entry
    while advance(impression, &entry):
        if entry.tag == BIDDER:
            name[0] = entry.content
            return 1
    return 0


cpdef FloorsRequest read_request(bytes message, Py_ssize_t max_impressions, Py_ssize_t max_field_bytes)
cdef Span read_impression(
    Span rest, Impressions impressions, Py_ssize_t row, Py_ssize_t limit, str place
) except *
cdef int check_auction(int auction) except -1
cdef int check_risk(double risk) except -1
cdef int check_price(double price, str place, Py_ssize_t row, str name) except -1
cdef int check_bidder(
    Span name, int number, Py_ssize_t limit, str place, Py_ssize_t row, str field
) except -1
cdef too_long(str name, Py_ssize_t limit)
