# What the policy decides for one impression: the numbers of a Floor message.
# NaN means absent. Reason and arm are numbers too, so that a batch is one float64 array.
cdef struct Decision:
    double floor
    double failure_rate
    double expected_revenue
    double floor_probability
    double explore_centre
    double soft_floor
    double shadow_floor
    double failure_rate_at_probe
    double reason
    double arm


# The numbers of a BidderFloor message.
cdef struct BidderDecision:
    double floor
    double shadow_floor
    double explore_centre
