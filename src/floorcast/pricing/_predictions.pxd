cimport cython
cimport numpy as cnp

from floorcast.features._hasher cimport Impressions
from floorcast.features._vocabulary cimport HashIndex
from floorcast.pricing._drift cimport Drift
from floorcast.pricing._curves cimport Grid, BidCurves


# What one outcome says about drift. Slopes are for each unit of log price that the market moves.
cdef struct Evidence:
    double publisher
    double placement
    double auction_time
    double sold
    # 0 if the model cannot tell, and then so is all that follows.
    double known
    # Above 0 for a price that no drift explains.
    double implausible
    # The outcome as a normal reading of the shift: its precision, and that times the reading.
    double weight
    double weighted_shift
    double failure_rate
    double failure_slope
    # A sale's price over what such a sale is expected to fetch, and the slope of the latter's log.
    double price_ratio
    double price_slope


@cython.final
cdef class Predictions:
    cdef readonly Impressions impressions
    # The model's output, or None if there is no model.
    cdef cnp.ndarray curves
    # The bidder model's output, or None if it was not run.
    cdef cnp.ndarray bidder_output
    cdef Grid grid
    # Those that the model knows, or None if its log named none.
    cdef HashIndex media_types
    cdef Drift drift
    # From the impressions' currency to the model's, and one of the gateway's in theirs.
    cdef double rate
    cdef double unit
    cdef double now

    cdef bint read_curves(self, Py_ssize_t row, BidCurves* bid_curves) noexcept
    cdef double shift_of(self, Py_ssize_t row) noexcept
    cdef void read_shifted(self, Py_ssize_t row, double shift, BidCurves* bid_curves) noexcept
    cdef void weigh(
        self, Py_ssize_t row, double floor, int fact, double price, int slopes_for, Evidence* found
    ) noexcept
