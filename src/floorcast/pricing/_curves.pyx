"""All that is derived from a model's curves: failure rates, quantiles, revenue and drift.

Bids are whole ticks, and curves are straight between the prices of the grid. Prices that go in and
come out are in the caller's currency.
"""

import numpy as np

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.manifest import TICK_TOLERANCE, Curve

cimport cython
from libc.math cimport NAN, ceil, exp, floor as round_down, lround
from libc.string cimport memcpy

from floorcast.pricing._measured cimport terms_of

cnp.import_array()

cdef double TOLERANCE = TICK_TOLERANCE
cdef double NORMAL_QUARTILE_RANGE = 1.349
# Drift is applied in steps of log price, up to a factor of 10, from a table made for the grid.
cdef double SHIFT_STEP = 0.01
cdef int MOST_STEPS = 231


# Where on the grid a price reads its value from, once the curve has moved.
cdef struct Source:
    int below
    float share


cdef inline double clamp(double value, double low, double high) noexcept nogil:
    return (value if value < high else high) if value > low else low


cdef inline void make_rise(double* curve, const double* least, int size) noexcept nogil:
    cdef double so_far = 0
    cdef int k
    for k in range(size):
        so_far = max(so_far, min(max(least[k], curve[k]), 1.0))
        curve[k] = so_far


@cython.final
cdef class Grid:
    def __init__(self, manifest, revenue_curve):
        cdef int k
        self.measured = None if revenue_curve is None else MeasuredCurve(revenue_curve)
        self.bidders_respond = manifest.bidders_respond
        self.size = len(manifest.ticks)
        if not 2 <= self.size == len(manifest.smooth_log_prices) <= MAX_PRICES:
            raise ModelError(f"a model needs from 2 to {MAX_PRICES} prices in its grid")
        curves = manifest.curves
        self.width = len(curves) * self.size
        self.second_row = curves.index(Curve.SECOND) if Curve.SECOND in curves else 0
        self.revenue_row = curves.index(Curve.REVENUE) if Curve.REVENUE in curves else 0
        self.second_price = manifest.auction is Auction.SECOND
        self.knows_revenue = self.second_row or not self.second_price
        self.ticks_per_unit = manifest.ticks_per_unit
        for k in range(self.size):
            self.ticks[k], self.smooth[k] = manifest.ticks[k], manifest.smooth_log_prices[k]
        smooth, shifts = manifest.smooth_log_prices, np.arange(-MOST_STEPS, MOST_STEPS + 1)
        places = np.interp(np.add.outer(-SHIFT_STEP * shifts, smooth), smooth, range(self.size))
        below = np.minimum(places // 1, self.size - 2)
        self.sources = np.rec.fromarrays([below, places - below], formats="i4,f4")
        cdef const Source[:, ::1] same_layout = self.sources  # Fails if it is not.

    cdef void read(self, const float* row, double rate, double shift, BidCurves* out) noexcept:
        """Take one row of a model's output, with its log prices moved up by `shift`.

        In first price `second` is the top bid's curve, so that one revenue formula serves both.
        """
        cdef double scale = self.ticks_per_unit * (exp(shift) if self.revenue_row else 1), area = 0
        cdef int k, size = self.size
        out.rate = rate
        self.slide(row, shift, out.top)
        # Rounding in float32, and calibration, must not make a curve fall or the two cross.
        make_rise(out.top, out.top, size)
        if self.second_row:
            self.slide(row + self.second_row * size, shift, out.second)
            make_rise(out.second, out.top, size)
        else:
            memcpy(out.second, out.top, size * sizeof(double))

        if self.revenue_row:
            self.slide(row + self.revenue_row * size, shift, out.earnings)
            for k in range(size):
                out.earnings[k] *= scale
            return
        # r (1 - F1(r)) + the sum of 1 - F2 over the ticks above r, in ticks.
        for k in range(size - 1, -1, -1):
            out.earnings[k] = self.ticks[k] * (1 - out.top[k]) + area - (1 - out.second[k]) / 2
            if k:
                area += (self.ticks[k] - self.ticks[k - 1]) * (
                    1 - (out.second[k] + out.second[k - 1]) / 2
                )

    cdef void slide(self, const float* curve, double shift, double* out) noexcept:
        """Move a curve along the smooth log prices, so that round prices keep their pile-ups."""
        cdef int k, last = self.size - 1, step = <int>lround(shift / SHIFT_STEP)
        if step == 0:
            for k in range(self.size):
                out[k] = curve[k]
            return
        cdef const Source* sources = <Source*>cnp.PyArray_DATA(self.sources)
        sources += (MOST_STEPS + min(max(step, -MOST_STEPS), MOST_STEPS)) * self.size
        out[0], out[last] = curve[0], curve[last]
        for k in range(1, last):
            out[k] = curve[sources[k].below] + sources[k].share * (
                curve[sources[k].below + 1] - curve[sources[k].below]
            )

    cdef double tick_of(self, const BidCurves* bid_curves, double price) noexcept:
        """The lowest bid that meets a price."""
        return ceil(price * bid_curves.rate * self.ticks_per_unit - TOLERANCE)

    cdef double price_of(self, const BidCurves* bid_curves, double tick) noexcept:
        if bid_curves.rate == 1:
            return tick / self.ticks_per_unit
        return round_down(tick / self.ticks_per_unit / bid_curves.rate * 1e6) / 1e6

    cdef int bin_of(self, double tick) noexcept:
        cdef int low = 0, high = self.size - 1, middle
        # One floor's figures ask about one bin several times over.
        if self.ticks[self.last_bin] <= tick < self.ticks[self.last_bin + 1]:
            return self.last_bin
        while high - low > 1:
            middle = (low + high) // 2
            if self.ticks[middle] <= tick:
                low = middle
            else:
                high = middle
        self.last_bin = low
        return low

    cdef double at(self, const double* curve, double tick) noexcept:
        cdef int k = self.bin_of(tick)
        cdef double share = (tick - self.ticks[k]) / (self.ticks[k + 1] - self.ticks[k])
        return curve[k] + clamp(share, 0, 1) * (curve[k + 1] - curve[k])

    cdef double area_above(self, const double* curve, double start, double stop) noexcept:
        """The sum of 1 - curve over the ticks in (start, stop]."""
        cdef double area = 0, first = self.at(curve, start), left = first, right, edge
        cdef int k = self.bin_of(start)
        while start < stop and k < self.size - 1:
            k += 1
            edge = min(self.ticks[k], stop)
            right = curve[k] if edge < stop else self.at(curve, stop)
            area += max(edge - start, 0.0) * (1 - (left + right) / 2)
            start, left = edge, right
        return area - (left - first) / 2

    cdef double price_level(self, const BidCurves* bid_curves) noexcept:
        """The mean top bid, in which no bid counts as 0."""
        cdef double ticks = bid_curves.earnings[0]
        if self.second_row or self.revenue_row:
            ticks = self.area_above(bid_curves.top, 0, self.ticks[self.size - 1])
        return max(ticks, 1.0) / (bid_curves.rate * self.ticks_per_unit)

    cdef double failure_rate(self, const BidCurves* bid_curves, double floor) noexcept:
        return self.at(bid_curves.top, self.tick_of(bid_curves, floor))

    cdef double highest_within(self, const BidCurves* bid_curves, double risk) noexcept:
        """The highest floor whose failure rate is within the risk, or -1 if even 0 is not."""
        cdef const double* top = &bid_curves.top[0]
        cdef int k = 0
        if top[0] > risk:
            return -1
        while k < self.size - 1 and top[k + 1] <= risk:
            k += 1
        cdef double tick = self.ticks[k]
        if k < self.size - 1:
            tick += round_down((risk - top[k]) / (top[k + 1] - top[k]) * (self.ticks[k + 1] - tick))
        return self.price_of(bid_curves, tick)

    cdef double revenue(
        self, const BidCurves* bid_curves, double floor, double header_bid, double soft_floor
    ) noexcept:
        """Expected revenue at a floor, the header bid included. NaN if the model cannot tell."""
        if self.measured is None:
            return self.modelled_revenue(bid_curves, floor, header_bid, soft_floor)
        cdef Terms terms = self.terms_at(bid_curves, floor, header_bid)
        cdef int curve = self.measured.curve_of(bid_curves.placement)
        return max(self.measured.value(curve, &terms), 0.0) * self.price_level(bid_curves)

    cdef double modelled_revenue(
        self, const BidCurves* bid_curves, double floor, double header_bid, double soft_floor
    ) noexcept:
        if not self.knows_revenue:
            return NAN
        cdef double tick = self.tick_of(bid_curves, floor), failure = self.at(bid_curves.top, tick)
        cdef double per_tick = 1 / (bid_curves.rate * self.ticks_per_unit), earned, reserve
        cdef int above
        if self.revenue_row:
            return self.at(bid_curves.earnings, tick) * per_tick + header_bid * failure
        # Up to the soft floor the winner pays its own bid. From the next price of the grid on,
        # `earnings` already holds the sum.
        reserve = self.tick_of(bid_curves, soft_floor) if soft_floor > floor else tick
        above = self.bin_of(reserve) + 1
        earned = (
            tick * (1 - failure)
            + self.area_above(bid_curves.top, tick, reserve)
            + self.area_above(bid_curves.second, reserve, self.ticks[above])
            + bid_curves.earnings[above]
            - self.ticks[above] * (1 - bid_curves.top[above])
        )
        return max(earned, 0.0) * per_tick + header_bid * failure

    cdef Terms terms_at(self, const BidCurves* bid_curves, double floor, double header_bid) noexcept:
        cdef double level = self.price_level(bid_curves)
        return terms_of(
            floor / level,
            self.modelled_revenue(bid_curves, floor, 0, NAN) / level if self.knows_revenue else 0,
            header_bid * self.failure_rate(bid_curves, floor) / level,
        )

    cdef double doubt(
        self, const BidCurves* bid_curves, double floor, double other, double header_bid
    ) noexcept:
        """How much more a floor must be measured to earn than another, to be preferred to it."""
        if self.measured is None:
            return 0
        cdef Terms one = self.terms_at(bid_curves, floor, header_bid)
        cdef Terms two = self.terms_at(bid_curves, other, header_bid)
        cdef int curve = self.measured.curve_of(bid_curves.placement)
        return self.measured.doubt(curve, &one, &two) * self.price_level(bid_curves)

    cdef double best_proven_floor(
        self, const BidCurves* bid_curves, double start, double low, double high, double header_bid
    ) noexcept:
        """The floor whose measured gain over `start` is largest beyond doubt, or else `start`."""
        cdef int k, curve = self.measured.curve_of(bid_curves.placement)
        cdef double level = self.price_level(bid_curves), best = start, most = 0, price, gain
        cdef double per_tick = 1 / (bid_curves.rate * self.ticks_per_unit), share = 1 / level
        cdef double tried = self.measured.highest_tried * level
        cdef Terms terms, before = self.terms_at(bid_curves, start, header_bid)
        cdef double earned = self.measured.value(curve, &before)
        # The two ends, and then the grid's prices between them.
        for k in range(-2, self.size):
            if k < 0:
                price = low if k == -2 else high
                if price > tried and price > start:
                    continue
                terms = self.terms_at(bid_curves, price, header_bid)
            else:
                price = self.ticks[k] * per_tick
                if price >= high or (price > tried and price > start):
                    break
                if price <= low:
                    continue
                terms = terms_of(
                    price * share,
                    bid_curves.earnings[k] * per_tick * share,
                    header_bid * bid_curves.top[k] * share,
                )
            gain = self.measured.value(curve, &terms) - earned
            if gain > most:
                gain -= self.measured.doubt(curve, &terms, &before)
                if gain > most + 1e-9:
                    most = gain
                    best = price if k < 0 else clamp(self.price_of(bid_curves, self.ticks[k]), low, high)
        return best

    cdef double best_floor(
        self, const BidCurves* bid_curves, double low, double high, double header_bid, double soft
    ) noexcept:
        """The floor that earns most, among `low`, `high` and the grid's prices between them."""
        cdef double per_tick = 1 / (bid_curves.rate * self.ticks_per_unit), price, earned
        cdef double best = low, most = self.revenue(bid_curves, low, header_bid, soft)
        cdef int k, best_k = -1
        for k in range(self.size):
            price = self.ticks[k] * per_tick
            if price >= high:
                break
            if price > low:
                earned = bid_curves.earnings[k] * per_tick + header_bid * bid_curves.top[k]
                if price < soft:
                    earned = self.revenue(bid_curves, price, header_bid, soft)
                if earned > most:
                    best_k, most = k, earned
        if self.revenue(bid_curves, high, header_bid, soft) > most:
            return high
        return low if best_k < 0 else clamp(self.price_of(bid_curves, self.ticks[best_k]), low, high)

    cdef double log_spread(self, const BidCurves* bid_curves) noexcept:
        """The standard deviation of the log top bid, judged by its quartiles."""
        cdef double no_bid = bid_curves.top[0]
        cdef int k, lower = 0, upper = 0
        for k in range(self.size - 1):
            if bid_curves.top[k] <= no_bid + 0.25 * (1 - no_bid):
                lower = k
            if bid_curves.top[k] <= no_bid + 0.75 * (1 - no_bid):
                upper = k + 1
        return clamp((self.smooth[upper] - self.smooth[lower]) / NORMAL_QUARTILE_RANGE, 0.3, 1.5)
