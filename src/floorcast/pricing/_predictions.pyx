"""What a model makes of a batch of impressions. It can be priced and probed many times."""

import numpy as np

from floorcast.features.fields import POSITION
from floorcast.auction import BidFact

cimport cython
from libc.math cimport NAN, fabs, isnan, log
from libc.stdint cimport uint64_t

from floorcast.features._hasher cimport hash_of_absent
from floorcast.features._structs cimport field_names, numbered
from floorcast.pricing._censored cimport normal_quantile, truncated_moments
from floorcast.pricing._drift cimport placement_key, publisher_key

cnp.import_array()

cdef Evidence example_evidence
EVIDENCE = np.dtype([
    (name, float) for name in field_names((<Evidence*>numbered(&example_evidence, sizeof(Evidence)))[0])
])

cdef int PUBLISHER = POSITION["publisher_id"], PLACEMENT = POSITION["placement_id"]
cdef int MEDIA_TYPE = POSITION["media_type"]
cdef int TOP_BELOW = BidFact.TOP_BELOW, TOP_AT = BidFact.TOP_AT, SECOND_AT = BidFact.SECOND_AT
# A smaller drift is within the filter's own noise, and not worth the time to apply.
cdef double SMALLEST_SHIFT = 0.02
# One outcome counts as at most this many standard deviations, and this multiple of the usual price.
cdef double LARGEST_SURPRISE = 2.5, LARGEST_PRICE_RATIO = 6
# A price this many times above or below the expected one is in the wrong unit.
cdef double WRONG_UNIT = 25
cdef double SLOPE_STEP = 0.1
cdef int SLOPES_IN_A_BATCH = 128
# A narrower range of ranks is as good as its middle.
cdef double NARROW = 0.02
# Other threads get the GIL after this many outcomes.
cdef int ROWS_AT_ONCE = 256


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
        self.read_shifted(row, self.shift_of(row), bid_curves)
        return True

    cdef double shift_of(self, Py_ssize_t row) noexcept:
        if self.drift is None:
            return 0
        cdef const uint64_t* hashes = self.impressions.hashes_of(row)
        cdef double shift = self.drift.shift(hashes[PUBLISHER], hashes[PLACEMENT], self.now)
        return shift if fabs(shift) > SMALLEST_SHIFT else 0

    cdef void read_shifted(self, Py_ssize_t row, double shift, BidCurves* bid_curves) noexcept:
        cdef const float* curves = <float*>cnp.PyArray_DATA(self.curves) + row * self.grid.width
        bid_curves.placement = self.impressions.hashes_of(row)[PLACEMENT]
        self.grid.read(curves, self.rate, shift, bid_curves)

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

    def learn(self, floors, facts, prices, below_floor, stands_for):
        """Correct for drift from each auction's floor, and the BidFact that it showed about a price.

        `below_floor` marks the sales that fetched well under their floor. In a sample of a batch,
        each outcome `stands_for` several. One whose floor is NaN is counted, and teaches nothing.
        """
        if self.drift is None or self.curves is None:
            return
        cdef const double[::1] floor = np.ascontiguousarray(floors, float)
        cdef const double[::1] price = np.ascontiguousarray(prices, float)
        cdef const int[::1] fact = np.ascontiguousarray(facts, np.intc)
        if not len(floor) == len(price) == len(fact) == self.impressions.count:
            raise ValueError("expected an outcome for each impression")
        cdef cnp.ndarray evidence = np.zeros(self.impressions.count, EVIDENCE)
        cdef Evidence* found = <Evidence*>cnp.PyArray_DATA(evidence)
        cdef Py_ssize_t row
        cdef int stride = 1 + self.impressions.count // SLOPES_IN_A_BATCH
        for row in range(self.impressions.count):
            self.weigh(row, floor[row], fact[row], price[row], 0 if row % stride else stride, found + row)
            if (row + 1) % ROWS_AT_ONCE == 0:
                with nogil:
                    pass
        evidence["implausible"] += below_floor
        self.drift.learn(evidence, self.now, stands_for)

    cdef void weigh(
        self, Py_ssize_t row, double floor, int fact, double price, int slopes_for, Evidence* found
    ) noexcept:
        """An outcome is the range of ranks that its bid can have on the curves as they are now.

        On the normal scale that is a truncated Gaussian, whose moments give the reading. Its slopes
        stand for those of `slopes_for` outcomes, since only their sums are used.
        """
        cdef Grid grid = self.grid
        cdef const uint64_t* hashes = self.impressions.hashes_of(row)
        cdef double when = self.impressions.numbers_of(row).timestamp
        cdef BidCurves bid_curves, raised
        found.publisher = publisher_key(hashes[PUBLISHER])
        found.placement = placement_key(hashes[PUBLISHER], hashes[PLACEMENT])
        found.auction_time, found.sold = when if when < self.now else self.now, fact != TOP_BELOW
        if isnan(floor) or not self.read_curves(row, &bid_curves):
            return
        cdef double shift = self.shift_of(row), failure = grid.failure_rate(&bid_curves, floor)
        found.known, found.failure_rate = 1, failure
        if slopes_for:
            self.read_shifted(row, shift + SLOPE_STEP, &raised)
            found.failure_slope = slopes_for * (grid.failure_rate(&raised, floor) - failure) / SLOPE_STEP

        cdef double low = failure if found.sold else 0, high = 1 if found.sold else failure
        cdef double tick, usual, higher, header_bid = self.impressions.numbers_of(row).header_bid
        cdef const double* lower_curve
        cdef const double* upper_curve
        if found.sold:
            usual = sale_price(grid, &bid_curves, floor, header_bid)
            higher = sale_price(grid, &raised, floor, header_bid) if slopes_for else usual
            found.implausible = is_wrong_unit(grid, &bid_curves, fact, price)
            if usual > 0 and higher > 0:
                found.price_ratio = min(price / usual, LARGEST_PRICE_RATIO)
                found.price_slope = slopes_for * log(higher / usual) / SLOPE_STEP
        # Without these, a sale's price is not a bid on any curve that the model has.
        if found.sold and grid.knows_revenue and not grid.bidders_respond:
            tick = grid.tick_of(&bid_curves, price)
            lower_curve = &bid_curves.second[0] if fact == SECOND_AT else &bid_curves.top[0]
            upper_curve = &bid_curves.top[0] if fact == TOP_AT else &bid_curves.second[0]
            low, high = grid.at(lower_curve, tick), grid.at(upper_curve, tick + 1)
            if grid.bin_of(tick) == grid.size - 2:
                # The last bin stands for every higher price, so it says nothing finer.
                low, high = lower_curve[grid.size - 2], 1

        cdef double mean, variance = 0, spread = grid.log_spread(&bid_curves)
        low, high = min(low, 1 - 1e-6), max(high, 1e-6)
        if high - low < NARROW * min(10 * min(low, 1 - high), 1.0):
            mean = normal_quantile((low + high) / 2)
        else:
            truncated_moments(normal_quantile(low), normal_quantile(high), &mean, &variance)
        found.weight = max(1 - variance, 0.0) / (spread * spread)
        found.weighted_shift = found.weight * shift + min(max(mean, -LARGEST_SURPRISE), LARGEST_SURPRISE) / spread


cdef double sale_price(Grid grid, const BidCurves* bid_curves, double floor, double header_bid) noexcept:
    """The mean price of a sale at this floor. NaN if the model cannot tell."""
    cdef double failure = grid.failure_rate(bid_curves, floor), earned
    if grid.bidders_respond:
        earned = grid.revenue(bid_curves, floor, header_bid, NAN) - header_bid * failure
    else:
        earned = grid.modelled_revenue(bid_curves, floor, 0, NAN)
    return earned / (1 - failure) if failure < 0.99 else NAN


cdef bint is_wrong_unit(Grid grid, const BidCurves* bid_curves, int fact, double price) noexcept:
    cdef double median_bid = grid.highest_within(bid_curves, (1 + bid_curves.top[0]) / 2)
    cdef const double* curve = &bid_curves.second[0] if fact == SECOND_AT else &bid_curves.top[0]
    # A lone second-price bidder pays the floor however low that is, and some markets have token bids.
    if price * WRONG_UNIT < median_bid and (fact == TOP_AT or fact == SECOND_AT):
        return grid.at(curve, grid.tick_of(bid_curves, price) + 1) - grid.at(curve, 1) < 0.02
    return price > WRONG_UNIT * median_bid > 0
