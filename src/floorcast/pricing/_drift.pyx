"""A censored Kalman filter of how far log prices have moved from a model.

The state is one overall level plus one for each placement. An outcome is observed as the interval
of ranks, from 0 to 1, that its bid can have under the curves as they are shifted now. On the normal
scale that is a truncated Gaussian, whose moments give the update.
"""

import numpy as np

from libc.math cimport exp2, log, sqrt

from floorcast.pricing._censored cimport normal_quantile, truncated_moments

cnp.import_array()

STATE_DOUBLES = sizeof(State) // sizeof(double)

# How far a level may wander with each outcome. The overall level remembers about 400 outcomes.
cdef double OVERALL_NOISE = 0.0017 ** 2, PLACEMENT_NOISE = 0.0006 ** 2
# The variance of a level before any outcome, and again after a long silence.
cdef double OVERALL_PRIOR = 0.05 ** 2, PLACEMENT_PRIOR = 0.03 ** 2
cdef double LARGEST_SURPRISE = 2.5
# Reports are one-sided when this share of the last dozen expected failures, or sales, is missing.
cdef double ONE_SIDED = 0.75, EXPECTED_WINDOW = 12


cdef inline double within(double value, double bound) noexcept:
    return min(max(value, -bound), bound)


cdef class Drift:
    """`memory` holds all of the state, so processes can share it. Zeros are the starting state.

    Any number may read at once. Writers must take turns.
    """

    def __init__(self, cnp.ndarray memory not None, double max_factor, double half_life_seconds):
        if memory.dtype != np.float64 or memory.size != STATE_DOUBLES or not memory.flags.carray:
            raise ValueError(f"the state is {STATE_DOUBLES} writable float64 values")
        self.memory, self.state = memory, <State*>cnp.PyArray_DATA(memory)
        self.bound, self.half_life = log(max_factor), half_life_seconds

    @property
    def one_sided(self):
        """Whether reports look like wins alone, or losses alone. Learning pauses while they do."""
        return max(self.state.unsold_shortfall, self.state.sold_shortfall) > ONE_SIDED

    @property
    def outcomes(self):
        return int(self.state.outcomes)

    def overall_shift(self, double now):
        return self.faded(&self.state.overall, now)

    cdef double faded(self, const Level* level, double now) noexcept:
        return level.mean * exp2(-max(now - level.updated_at, 0.0) / self.half_life)

    cpdef double shift(self, uint64_t placement, double now) noexcept:
        """What to add to the model's log prices."""
        if self.state.outcomes == 0:
            return 0
        cdef const Level* own = &self.state.placements[placement % PLACEMENT_SLOTS]
        return within(self.faded(&self.state.overall, now) + self.faded(own, now), self.bound)

    cpdef bint trusts(self, bint sold, double failure_rate, double auction_time) noexcept:
        """Note an outcome, and say whether it is recent and from reports that show both sides."""
        cdef State* state = self.state
        if auction_time < state.newest_auction - self.half_life:
            return False
        state.newest_auction = max(state.newest_auction, auction_time)
        state.unsold_shortfall += (
            failure_rate * (1 - state.unsold_shortfall) - (not sold)
        ) / EXPECTED_WINDOW
        state.sold_shortfall += (
            (1 - failure_rate) * (1 - state.sold_shortfall) - sold
        ) / EXPECTED_WINDOW
        return max(state.unsold_shortfall, state.sold_shortfall) <= ONE_SIDED

    cpdef void learn(
        self, uint64_t placement, double now, double low, double high, double spread
    ) noexcept:
        """Update on a bid whose rank is in [low, high] and whose log has this standard deviation."""
        cdef Level* overall = &self.state.overall
        cdef Level* own = &self.state.placements[placement % PLACEMENT_SLOTS]
        cdef double mean, variance
        truncated_moments(
            normal_quantile(min(low, 1 - 1e-6)), normal_quantile(max(high, 1e-6)), &mean, &variance
        )
        predict(self, overall, now, OVERALL_PRIOR, OVERALL_NOISE)
        predict(self, own, now, PLACEMENT_PRIOR, PLACEMENT_NOISE)
        cdef double total = overall.variance + own.variance + spread * spread
        correct(overall, within(mean, LARGEST_SURPRISE), variance, total, self.bound)
        correct(own, within(mean, LARGEST_SURPRISE), variance, total, self.bound)
        self.state.outcomes += 1


cdef void predict(Drift drift, Level* level, double now, double prior, double noise) noexcept:
    cdef double kept = exp2(-max(now - level.updated_at, 0.0) / drift.half_life)
    level.mean *= kept
    level.variance = min(prior + kept * kept * (level.variance - prior) + noise, prior)
    level.updated_at = now


cdef void correct(Level* level, double mean, double variance, double total, double bound) noexcept:
    level.mean = within(level.mean + level.variance / sqrt(total) * mean, bound)
    level.variance -= level.variance * level.variance / total * (1 - variance)
