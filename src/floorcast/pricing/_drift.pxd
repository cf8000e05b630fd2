cimport numpy as cnp
from libc.stdint cimport uint64_t


# A belief about how far log prices have moved.
cdef struct Level:
    double mean
    double variance
    double updated_at


cdef enum:
    PLACEMENT_SLOTS = 16384


cdef struct State:
    double outcomes
    double newest_auction
    # How far the recent count of each falls short of what the curves expect, from 0 to 1.
    double unsold_shortfall
    double sold_shortfall
    Level overall
    Level placements[PLACEMENT_SLOTS]


cdef class Drift:
    cdef cnp.ndarray memory
    cdef State* state
    cdef double bound
    cdef double half_life

    cpdef double shift(self, uint64_t placement, double now) noexcept
    cpdef bint trusts(self, bint sold, double failure_rate, double auction_time) noexcept
    cpdef void learn(
        self, uint64_t placement, double now, double low, double high, double spread
    ) noexcept
    cdef double faded(self, const Level* level, double now) noexcept
