cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from floorcast.pricing._measured cimport MeasuredCurve, Terms

cdef enum:
    MAX_PRICES = 256


# One impression's curves on the grid, and the rate from the caller's currency to the model's.
cdef struct BidCurves:
    double rate
    uint64_t placement
    double top[MAX_PRICES]
    double second[MAX_PRICES]
    # What the auction earns at each floor, before any header bid or soft floor.
    double earnings[MAX_PRICES]


@cython.final
cdef class Grid:
    cdef int size
    cdef int width
    cdef int last_bin
    cdef int second_row
    cdef int revenue_row
    cdef bint second_price
    cdef bint knows_revenue
    # If so, a sale's price is not the bid that the curves describe.
    cdef bint bidders_respond
    # None unless the model has one.
    cdef MeasuredCurve measured
    cdef double ticks_per_unit
    cdef double ticks[MAX_PRICES]
    cdef double smooth[MAX_PRICES]
    cdef cnp.ndarray sources

    cdef void read(self, const float* row, double rate, double shift, BidCurves* out) noexcept
    cdef void slide(self, const float* curve, double shift, double* out) noexcept
    cdef double tick_of(self, const BidCurves* bid_curves, double price) noexcept
    cdef double price_of(self, const BidCurves* bid_curves, double tick) noexcept
    cdef int bin_of(self, double tick) noexcept
    cdef double at(self, const double* curve, double tick) noexcept
    cdef double area_above(self, const double* curve, double start, double stop) noexcept
    cdef double price_level(self, const BidCurves* bid_curves) noexcept
    cdef double failure_rate(self, const BidCurves* bid_curves, double floor) noexcept
    cdef double highest_within(self, const BidCurves* bid_curves, double risk) noexcept
    cdef double revenue(
        self, const BidCurves* bid_curves, double floor, double header_bid, double soft_floor
    ) noexcept
    cdef double modelled_revenue(
        self, const BidCurves* bid_curves, double floor, double header_bid, double soft_floor
    ) noexcept
    cdef Terms terms_at(self, const BidCurves* bid_curves, double floor, double header_bid) noexcept
    cdef double doubt(
        self, const BidCurves* bid_curves, double floor, double other, double header_bid
    ) noexcept
    cdef double best_proven_floor(
        self, const BidCurves* bid_curves, double start, double low, double high, double header_bid
    ) noexcept
    cdef double best_floor(
        self, const BidCurves* bid_curves, double low, double high, double header_bid, double soft
    ) noexcept
    cdef double log_spread(self, const BidCurves* bid_curves) noexcept
