from libc.stdint cimport uint64_t

from floorcast.protos._wire cimport Span


# A Bid message. NaN means absent.
cdef struct Bid:
    Span name
    uint64_t hashed
    double floor
    double price
    # What its floor was drawn around.
    double centre


cdef class Bids:
    cdef Bid* entries
    cdef Py_ssize_t count, room

    cdef int add(self, Span message, Py_ssize_t first, Py_ssize_t row, Py_ssize_t limit) except -1
    cdef char* put_json(self, char* out, Py_ssize_t first, Py_ssize_t end) except NULL
