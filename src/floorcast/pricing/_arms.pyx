"""The experiment: which arm a request is in, and which floors the explore arm tries."""

import secrets

from floorcast.features.fields import POSITION
from floorcast.pricing._guardrails import objective_number

from libc.math cimport NAN, round as round_nearest

from floorcast.features._hasher cimport hash_of_absent
from floorcast.features._murmur cimport avalanche, murmur3

cdef int USER_ID = POSITION["user_id"]


cdef class Arms:
    def __init__(self, experiment):
        cdef bytes salt = experiment.salt.encode()
        cdef int arm, step
        names = ("", "model", "control", "explore", *[each.name for each in experiment.arms])
        self.names = tuple([name.encode() for name in names])
        self.salt = <uint32_t>murmur3(salt, len(salt), 0)
        self.draws = secrets.randbits(64)
        self.explore_from = experiment.explore_from
        for step in range(EXPLORE_STEPS):
            self.multipliers[step] = experiment.explore_factor ** (2.0 * step / (EXPLORE_STEPS - 1) - 1)

        # Control fills the unit interval from the bottom and the other arms from the top, so a
        # roll-out that shrinks control only moves users from control to the model.
        self.control_share = experiment.control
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
                return arm
        return MODEL_ARM

    cdef int draw_step(self, const uint64_t* hashes, Span request_id, Span impression_id) noexcept:
        """A retry of a request that has an id draws the same step, on any replica."""
        cdef uint64_t seed
        if request_id.size:
            seed = murmur3(request_id.data, request_id.size, ~self.salt) ^ hashes[USER_ID]
            seed += murmur3(impression_id.data, impression_id.size, self.salt)
        else:
            self.draws += 1
            seed = self.draws
        return avalanche(seed) % EXPLORE_STEPS

    cpdef double explored_floor(self, int step, double centre, double unit) noexcept:
        """`unit` is one of the gateway's currency in the caller's."""
        if centre < self.explore_from * unit:
            # Multiples of a floor near zero would teach nothing.
            if step == 0:
                return centre * self.multipliers[0]
            centre = self.explore_from * unit
        return round_nearest(centre * self.multipliers[step] * 100) / 100
