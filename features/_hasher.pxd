cimport numpy as cnp
from libc.stdint cimport uint64_t


# What the policy needs to know of an impression besides its hashes. NaN means absent.
cdef struct Numbers:
    double timestamp
    double header_bid
    double current_floor
    double min_floor
    double probe_floor


cdef class Impressions:
    cdef readonly cnp.ndarray hashes
    cdef readonly cnp.ndarray numbers
    cdef Py_ssize_t count
    cdef Py_ssize_t fields
    # How many bidders they name in all, if they were read from a message.
    cdef Py_ssize_t named_bidders

    cdef inline uint64_t* hashes_of(self, Py_ssize_t row) noexcept:
        return <uint64_t*>cnp.PyArray_DATA(self.hashes) + row * self.fields

    cdef inline Numbers* numbers_of(self, Py_ssize_t row) noexcept:
        return <Numbers*>cnp.PyArray_DATA(self.numbers) + row

    cpdef void hash_numbers(self, double rate, double now) noexcept


cdef uint64_t hash_text(int field, const char* text, Py_ssize_t size) except? 0
cdef uint64_t hash_of_bidder(const char* name, Py_ssize_t size) except? 0
cdef uint64_t hash_of_absent(int field) noexcept
