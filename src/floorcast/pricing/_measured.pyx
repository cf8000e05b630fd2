"""Reads a measured revenue curve. Every price here is a multiple of the price level."""

from floorcast.errors import ModelError
from floorcast.model_store import revenue_curve

cimport cython
from libc.math cimport sqrt

# A floor moves only for a gain of more than this many standard errors.
cdef double CAUTION = 0.75
cdef double KNOTS[32]
cdef int LAST_KNOT = len(revenue_curve.KNOTS) - 1
cdef int FIXED_BIDS_TERM = revenue_curve.FIXED_BIDS_TERM
cdef int HEADER_BID_TERM = revenue_curve.HEADER_BID_TERM
for place, knot in enumerate(revenue_curve.KNOTS):
    KNOTS[<int>place] = knot


cdef Terms terms_of(double floor, double fixed_bids, double header_bid) noexcept:
    """From a floor, what the bids would earn if they stayed, and what the header bid would."""
    cdef Terms terms
    cdef int below = 0
    while below < LAST_KNOT - 1 and KNOTS[below + 1] <= floor:
        below += 1
    cdef double share = min((floor - KNOTS[below]) / (KNOTS[below + 1] - KNOTS[below]), 1.0)
    terms.index = [below, below + 1, FIXED_BIDS_TERM, HEADER_BID_TERM]
    terms.value = [1 - share, share, fixed_bids, header_bid]
    return terms


@cython.final
cdef class MeasuredCurve:
    def __init__(self, curve):
        shape = (len(curve.placements) + 1, revenue_curve.TERMS, revenue_curve.TERMS)
        if (curve.weights.shape, curve.covariances.shape) != (shape[:2], shape):
            raise ModelError("the revenue curve does not have the terms of this format")
        self.placements = HashIndex(curve.placements)
        self.weights, self.covariances = curve.weights, curve.covariances
        self.highest_tried = curve.highest_tried

    cdef int curve_of(self, uint64_t placement) noexcept:
        cdef int own = self.placements.find(placement)
        return own if own >= 0 else self.weights.shape[0] - 1

    cdef double value(self, int curve, const Terms* terms) noexcept:
        cdef double total = 0
        cdef int term
        for term in range(ACTIVE_TERMS):
            total += self.weights[curve, terms.index[term]] * terms.value[term]
        return total

    cdef double doubt(self, int curve, const Terms* one, const Terms* other) noexcept:
        """How much of the difference between two floors' values could be luck."""
        cdef double variance = (
            self.covariance(curve, one, one)
            + self.covariance(curve, other, other)
            - 2 * self.covariance(curve, one, other)
        )
        return CAUTION * sqrt(max(variance, 0.0))

    cdef double covariance(self, int curve, const Terms* one, const Terms* other) noexcept:
        cdef double total = 0
        cdef int i, j
        for i in range(ACTIVE_TERMS):
            for j in range(ACTIVE_TERMS):
                total += (
                    one.value[i] * other.value[j] * self.covariances[curve, one.index[i], other.index[j]]
                )
        return total
