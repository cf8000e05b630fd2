from floorcast.pricing._bidder_policy cimport BidderPolicy
from floorcast.pricing._policy cimport Policy, PolicyInput


# The floor that the policy gives an impression, or one of its bidders.
cdef struct Appraisal:
    double floor
    # Whether the model chose it.
    double steered
    # The mean top bid, or 0 if no model knows it.
    double level
    # The failure rates that it is held to. NaN means no limit.
    double risk
    double max_risk


# One impression's part of the results. All but `prices` have an entry for each appraised floor.
cdef struct Sheet:
    const double* prices
    int price_count
    int floor_count
    Appraisal* appraisals
    # In these two, an entry is a number for each price.
    double* worth
    double* failure_rates


cdef int appraise_single(
    Policy policy, const PolicyInput* given, double floor, bint cut_for_risk, const Sheet* sheet, int place
) except -1
cdef int appraise_bidders(
    BidderPolicy bidders, const PolicyInput* given, const int* places, const Sheet* sheet
) except -1
