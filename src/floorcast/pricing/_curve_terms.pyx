"""A revenue curve's terms for whole batches, as the policy works them out."""

import numpy as np

from floorcast.model_store.revenue_curve import TERMS

from floorcast.pricing._curves cimport BidCurves
from floorcast.pricing._measured cimport ACTIVE_TERMS, Terms
from floorcast.pricing._predictions cimport Predictions


def curve_terms(Predictions predictions not None, const double[::1] floors):
    """Each row's price level, NaN if the model cannot tell, and then its TERMS at its floor."""
    if floors.shape[0] != predictions.impressions.count:
        raise ValueError("expected a floor for each impression")
    found = np.zeros((floors.shape[0], 1 + TERMS))
    found[:, 0] = np.nan
    cdef double[:, ::1] out = found
    cdef BidCurves bid_curves
    cdef Terms terms
    cdef Py_ssize_t row, term
    for row in range(floors.shape[0]):
        if predictions.read_curves(row, &bid_curves):
            out[row, 0] = predictions.grid.price_level(&bid_curves)
            terms = predictions.grid.terms_at(
                &bid_curves, floors[row], predictions.impressions.numbers_of(row).header_bid
            )
            for term in range(ACTIVE_TERMS):
                out[row, 1 + terms.index[term]] = terms.value[term]
    return found
