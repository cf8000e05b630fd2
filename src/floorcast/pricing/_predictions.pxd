cimport cython
cimport numpy as cnp

from floorcast.features._hasher cimport Impressions
from floorcast.features._vocabulary cimport HashIndex
from floorcast.pricing._drift cimport Drift
from floorcast.pricing._curves cimport Grid, BidCurves


@cython.final
cdef class Predictions:
    cdef readonly Impressions impressions
    # The model's output, or None if there is no model.
    cdef cnp.ndarray curves
    cdef Grid grid
    # Those that the model knows, or None if its log named none.
    cdef HashIndex media_types
    cdef Drift drift
    # From the impressions' currency to the model's, and one of the gateway's in theirs.
    cdef double rate
    cdef double unit
    cdef double now

    cdef bint read_curves(self, Py_ssize_t row, BidCurves* bid_curves) noexcept
