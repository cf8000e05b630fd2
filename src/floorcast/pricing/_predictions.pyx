"""What a model makes of a batch of impressions. It can be priced and probed many times."""

import numpy as np

from floorcast.features.fields import POSITION
from floorcast.auction import BidFact

cimport cython
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport uint64_t

from floorcast.features._hasher cimport hash_of_absent

cnp.import_array()

cdef int PLACEMENT = POSITION["placement_id"], MEDIA_TYPE = POSITION["media_type"]
cdef int TOP_BELOW = BidFact.TOP_BELOW, TOP_AT = BidFact.TOP_AT, SECOND_AT = BidFact.SECOND_AT
# A smaller drift is within the filter's own noise, and not worth the time to apply.
cdef double SMALLEST_SHIFT = 0.02


@cython.final
cdef class Predictions:
    """`AuctionPricer.predict` makes them."""

    cdef bint read_curves(self, Py_ssize_t row, BidCurves* bid_curves) noexcept:
        """Read one impression's curves, corrected for drift. False if the model cannot tell."""
        cdef const uint64_t* hashes = self.impressions.hashes_of(row)
        if self.curves is None or (
            self.media_types is not None
            and hashes[MEDIA_TYPE] != hash_of_absent(MEDIA_TYPE)
            and self.media_types.find(hashes[MEDIA_TYPE]) < 0
        ):
            return False
        cdef double shift = 0 if self.drift is None else self.drift.shift(hashes[PLACEMENT], self.now)
        self.grid.read(
            <float*>cnp.PyArray_DATA(self.curves) + row * self.grid.width,
            self.rate,
            shift if fabs(shift) > SMALLEST_SHIFT else 0,
            bid_curves,
        )
        return True

    def probe(self, floors):
        """Failure rate and expected revenue, [2, rows, floors], at each row's own floors."""
        cdef cnp.ndarray asked = np.ascontiguousarray(floors, dtype=np.float64)
        if asked.ndim != 2 or asked.shape[0] != self.impressions.count:
            raise ValueError("expected a row of floors for each impression")
        cdef cnp.ndarray found = np.full((2, asked.shape[0], asked.shape[1]), np.nan)
        cdef const double* floor = <double*>cnp.PyArray_DATA(asked)
        cdef double* out = <double*>cnp.PyArray_DATA(found)
        cdef Py_ssize_t row, cell, width = asked.shape[1], cells = asked.size
        cdef BidCurves bid_curves
        cdef double header_bid
        for row in range(self.impressions.count):
            if self.read_curves(row, &bid_curves):
                header_bid = self.impressions.numbers_of(row).header_bid
                for cell in range(row * width, (row + 1) * width):
                    if not isnan(floor[cell]):
                        out[cell] = self.grid.failure_rate(&bid_curves, floor[cell])
                        out[cells + cell] = self.grid.revenue(&bid_curves, floor[cell], header_bid, NAN)
        return found

    def learn(self, floors, facts, prices):
        """Correct for drift from each auction's floor, and the Fact that it showed about a price."""
        if self.drift is None or self.curves is None:
            return
        cdef Grid grid = self.grid
        cdef double floor, price, failure, when, tick, low, high, now = self.now
        cdef BidCurves bid_curves
        cdef const double* lower_curve
        cdef const double* upper_curve
        cdef Py_ssize_t row
        cdef int fact
        # Without these, a sale's price is not a bid on any curve that the model has.
        cdef bint reads_prices = grid.knows_revenue and not grid.revenue_row
        for row, floor, fact, price in zip(
            range(self.impressions.count), floors, facts, prices, strict=True
        ):
            if not self.read_curves(row, &bid_curves):
                continue
            failure = grid.failure_rate(&bid_curves, floor)
            when = self.impressions.numbers_of(row).timestamp
            if not self.drift.trusts(fact != TOP_BELOW, failure, when if when < now else now):
                continue
            low, high = (0.0, failure) if fact == TOP_BELOW else (failure, 1.0)
            if fact != TOP_BELOW and reads_prices:
                tick = grid.tick_of(&bid_curves, price)
                lower_curve = &bid_curves.second[0] if fact == SECOND_AT else &bid_curves.top[0]
                upper_curve = &bid_curves.top[0] if fact == TOP_AT else &bid_curves.second[0]
                low, high = grid.at(lower_curve, tick), grid.at(upper_curve, tick + 1)
                if grid.bin_of(tick) == grid.size - 2:
                    # The last bin stands for every higher price, so it says nothing finer.
                    low, high = lower_curve[grid.size - 2], 1
            self.drift.learn(
                self.impressions.hashes_of(row)[PLACEMENT], now, low, high, grid.log_spread(&bid_curves)
            )
