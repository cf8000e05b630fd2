cimport cython
from libc.stdint cimport uint64_t

from floorcast.pricing._bidder_curves cimport MOST_ENTRANTS, BidderCurves, Entrant
from floorcast.pricing._guardrails cimport GuardrailRules
from floorcast.pricing._held cimport HeldFloors
from floorcast.pricing._policy cimport Policy, PolicyInput, Range
from floorcast.protos._decision cimport BidderDecision, Decision


# One of the bidders that an impression names.
cdef struct Asked:
    # NULL if the model does not know it.
    Entrant* entrant
    # The position of its first mention, if this is a later one. Otherwise -1.
    int repeats
    # The impression's, under this bidder's own guardrails.
    PolicyInput given
    Range allowed
    # The part of that range which the network may choose from.
    Range tried
    bint responds
    # The floor that is wanted, before it is rounded or lowered for the risk, and the one given.
    double wanted
    double floor
    # What its floor was drawn around, or NaN.
    double centre


# What is known of the bidders of one impression.
cdef struct BidderInput:
    int count
    uint64_t names[MOST_ENTRANTS]
    int explore_steps[MOST_ENTRANTS]
    # The bidder model's output, or NULL, and what turns its log prices into the caller's.
    const float* output
    double shift


@cython.final
cdef class BidderPolicy:
    cdef Policy policy
    cdef GuardrailRules rules
    # None unless the model has learned each bidder.
    cdef BidderCurves curves
    # None unless the model has a climb.
    cdef HeldFloors holds
    cdef bint first_price
    cdef int count
    # Whether the floors in `asked` were lowered to keep within a risk.
    cdef bint cut_for_risk
    cdef Asked asked[MOST_ENTRANTS]

    cdef int decide(
        self, const PolicyInput* given, const uint64_t* hashes, const BidderInput* bidders,
        Decision* decision, BidderDecision* out,
    ) except -1
    cdef void gather(self, const PolicyInput* given, const uint64_t* hashes, const BidderInput* bidders) noexcept
    cdef int choose(self, const PolicyInput* given, const Decision* decision) except -1
    cdef void respond_to_each_other(self) noexcept
    cdef void explore(self, const int* steps) noexcept
    cdef void keep_within(self, double risk) noexcept
    cdef double settle(self, double share) noexcept
    cdef void describe(self, Decision* decision) noexcept
    cdef void describe_each(self, const int* columns, double* bid_chances, double* contributions) noexcept
