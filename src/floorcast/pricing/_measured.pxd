cimport cython
from libc.stdint cimport uint64_t

from floorcast.features._vocabulary cimport HashIndex

cdef enum:
    ACTIVE_TERMS = 4


# The terms of a revenue curve that are not zero at one floor: two hats, and the last two.
cdef struct Terms:
    int index[ACTIVE_TERMS]
    double value[ACTIVE_TERMS]


cdef Terms terms_of(double floor, double fixed_bids, double header_bid) noexcept


@cython.final
cdef class MeasuredCurve:
    cdef HashIndex placements
    cdef const double[:, ::1] weights
    cdef const double[:, :, ::1] covariances
    cdef double highest_tried

    cdef int curve_of(self, uint64_t placement) noexcept
    cdef double value(self, int curve, const Terms* terms) noexcept
    cdef double doubt(self, int curve, const Terms* one, const Terms* other) noexcept
    cdef double covariance(self, int curve, const Terms* one, const Terms* other) noexcept
