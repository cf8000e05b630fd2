"""The experiment: which arm a request is in, and which floors the explore arm tries."""

import secrets

from floorcast.features.fields import POSITION
from floorcast.pricing._guardrails import objective_number
from floorcast.settings.policy import HELD_OUT

from libc.math cimport NAN, fabs, isnan, round as round_nearest

from floorcast.features._hasher cimport hash_of_absent
from floorcast.features._murmur cimport avalanche, murmur3
from floorcast.pricing._ladder cimport nearest_step

cdef int USER_ID = POSITION["user_id"]
# Each step's chance, in thousandths. High floors cost more, so they are drawn less.
cdef int CHANCES[EXPLORE_STEPS]
CHANCES[:] = [163, 127, 113, 107, 103, 101, 97, 95, 94]
# Exploration reaches at least this share of the price level above the lowest allowed floor.
cdef double LEAST_MARGIN = 0.25


cdef double chance_among(const double* floors, double floor) noexcept:
    """The chance of drawing this floor, which several of the steps may give."""
    cdef int step, thousandths = 0
    for step in range(EXPLORE_STEPS):
        thousandths += CHANCES[step] * (fabs(floors[step] - floor) < 1e-9)
    return thousandths / 1000.0


cdef double centre_among(const double* floors) noexcept:
    """The floor of the middle step. NaN if every step gives the same one, since that is no draw."""
    return floors[EXPLORE_STEPS // 2] if floors[0] < floors[EXPLORE_STEPS - 1] else NAN


cdef class Arms:
    def __init__(self, experiment, double affordable_share=1):
        cdef bytes salt = experiment.salt.encode()
        cdef int arm, step
        names = ("", "model", "control", HELD_OUT, "explore", *[each.name for each in experiment.arms])
        self.names = tuple([name.encode() for name in names])
        self.salt = <uint32_t>murmur3(salt, len(salt), 0)
        self.draws = secrets.randbits(64)
        self.explore_from = experiment.explore_from
        for step in range(EXPLORE_STEPS):
            self.multipliers[step] = experiment.explore_factor ** (2.0 * step / (EXPLORE_STEPS - 1) - 1)

        # Control fills the unit interval from the bottom and the other arms from the top, so a
        # roll-out that shrinks control only moves users from control to the model.
        self.control_share = experiment.control
        self.explore_share = min(experiment.explore, affordable_share)
        self.share_from_top[EXPLORE_ARM] = experiment.explore
        for arm in range(MAX_ARMS):
            self.risk[arm] = NAN
        for arm, named in enumerate(experiment.arms, start=EXPLORE_ARM + 1):
            self.share_from_top[arm] = self.share_from_top[arm - 1] + named.share
            self.risk[arm] = named.risk or NAN
            self.objective[arm] = objective_number(named.objective or "risk")

    cdef int assign(self, const uint64_t* hashes, Span request_id) noexcept:
        """By the user, else by the request's id. With neither there is no arm."""
        cdef uint64_t hashed
        cdef int arm
        if hashes[USER_ID] != hash_of_absent(USER_ID):
            hashed = murmur3(<const char*>&hashes[USER_ID], sizeof(uint64_t), self.salt)
        elif request_id.size:
            hashed = murmur3(request_id.data, request_id.size, self.salt)
        else:
            return NO_ARM
        cdef double point = (hashed >> 11) / <double>(1ULL << 53)
        if point < self.control_share:
            return CONTROL_ARM
        for arm in range(EXPLORE_ARM, len(self.names)):
            if point >= 1 - self.share_from_top[arm]:
                return MODEL_ARM if arm == EXPLORE_ARM and point < 1 - self.explore_share else arm
        return MODEL_ARM

    cdef int draw_step(self, const uint64_t* hashes, Span request_id, Span impression_id, uint64_t bidder) noexcept:
        """A retry of a request that has an id draws the same step, on any replica.

        `bidder` is 0 for the impression's single floor.
        """
        cdef uint64_t seed
        cdef int step = 0, ticket
        if request_id.size:
            seed = murmur3(request_id.data, request_id.size, ~self.salt) ^ hashes[USER_ID]
            seed += murmur3(impression_id.data, impression_id.size, self.salt)
        else:
            self.draws += 1
            seed = self.draws
        ticket = avalanche(seed + bidder) % 1000
        while ticket >= CHANCES[step]:
            ticket -= CHANCES[step]
            step += 1
        return step

    def floors_around(self, double floor, double lowest, double highest, double level, const double[::1] steps):
        """As `draw_around`, in the gateway's currency. `steps` are those of the ladder, if any."""
        cdef const double* first = &steps[0] if steps.shape[0] else NULL
        cdef Ladder ladder = Ladder(first, steps.shape[0], 1)
        cdef double floors[EXPLORE_STEPS]
        self.draw_around(floor, lowest, highest, self.least_margin(lowest, level, 1), &ladder, floors)
        return floors

    cdef double least_margin(self, double lowest, double level, double unit) noexcept:
        """Multiples of a floor near zero, or near the lowest allowed, would teach nothing."""
        return max(self.explore_from * unit, LEAST_MARGIN * max(lowest, level))

    cdef double explored_floor(
        self, int step, double floor, double lowest, double highest, double least_margin
    ) noexcept:
        """The lowest allowed floor, plus a multiple of the margin by which `floor` is above it.

        The margin is fitted to the limits before the draw, so no limit merges two steps.
        """
        cdef double room = (highest - lowest) / self.multipliers[EXPLORE_STEPS - 1]
        cdef double margin = min(max(floor - lowest, least_margin), room)
        # Whole cents, unless the steps are too close for that.
        cdef double scale = 100 if margin * (self.multipliers[1] - self.multipliers[0]) > 0.009 else 1e6
        cdef double drawn = round_nearest((lowest + margin * self.multipliers[step]) * scale) / scale
        return min(max(drawn, lowest), highest)

    cdef void draw_around(
        self, double floor, double lowest, double highest, double least_margin, const Ladder* ladder, double* floors
    ) noexcept:
        """The floor of each step. On a ladder, the middle one settles all the others."""
        cdef int step
        if not ladder.count:
            for step in range(EXPLORE_STEPS):
                floors[step] = self.explored_floor(step, floor, lowest, highest, least_margin)
            return
        cdef double middle = self.explored_floor(EXPLORE_STEPS // 2, floor, lowest, highest, least_margin)
        middle = nearest_step(ladder, middle, lowest + 1e-6, highest)
        for step in range(EXPLORE_STEPS):
            floors[step] = floor if isnan(middle) else self.rung(step, middle, lowest, highest, ladder)

    cdef double rung(self, int step, double middle, double lowest, double highest, const Ladder* ladder) noexcept:
        return nearest_step(ladder, lowest + (middle - lowest) * self.multipliers[step], lowest, highest)
