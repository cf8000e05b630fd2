cimport numpy as cnp
from libc.stdint cimport uint64_t

from floorcast.features._murmur cimport avalanche


# A belief about how far log prices have moved: overall, for a publisher or for a placement.
cdef struct Level:
    double key
    # For a placement, its publisher's key.
    double publisher
    double shift
    double updated_at
    # The mean of the evidence, of which `shift` is the part that is clear, and its precision.
    double mean
    double weight


# Keys have 52 bits, which a double holds.
cdef inline double publisher_key(uint64_t publisher) noexcept:
    return publisher >> 12


cdef inline double placement_key(uint64_t publisher, uint64_t placement) noexcept:
    return (avalanche(publisher) ^ placement) >> 12


cdef class Drift:
    cdef cnp.ndarray table
    cdef readonly double bound
    cdef readonly double half_life

    cpdef double shift(self, uint64_t publisher, uint64_t placement, double now) noexcept
    cdef const Level* find(self, double key) noexcept
    cdef double faded(self, const Level* level, double now) noexcept
