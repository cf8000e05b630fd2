"""What other prices are worth against the policy's floor, for callers that must share floors.

Worth is in the units of a price, for one impression. It is 0 at the policy's floor and below 0 at
any other price, so an impression that has a floor to itself gets the policy's.
"""

from libc.math cimport NAN, fabs

from floorcast.features._structs cimport field_names, numbered
from floorcast.pricing._bidder_curves cimport TOO_LITTLE, BidderCurves
from floorcast.pricing._bidder_policy cimport Asked
from floorcast.pricing._curves cimport Grid
from floorcast.pricing._policy cimport REVENUE_OBJECTIVE, Goal, Limits, Range, guarded_range, keep_tried

cdef Appraisal example_appraisal
APPRAISAL_COLUMNS = field_names((<Appraisal*>numbered(&example_appraisal, sizeof(Appraisal)))[0])

# What a unit of price costs where the model cannot vouch for it. No floor earns as much by a unit.
cdef double UNSUPPORTED = 10
# What any unit of distance from the policy's floor costs. It is only enough to break a tie.
cdef double TIE_BREAK = 1e-4
# Trying a bidder at a price is most of an export's time. So trials are this factor apart, and the
# gain between two of them is taken to be a straight line.
cdef double TRIAL_STEP = 1.12


cdef inline double worth_of(double gain, double distance, bint cut_for_risk) noexcept:
    """A price that seems to gain is one that the policy had a reason to refuse, so it gains nothing.

    If that reason is a risk which all bidders share, the gain counts as a loss. Nothing else would
    keep a shared floor from rising, since no one bidder's floor has a failure rate.
    """
    return (-fabs(gain) if cut_for_risk else min(gain, 0.0)) - TIE_BREAK * fabs(distance)


cdef inline bint is_held(const PolicyInput* given) noexcept:
    """Whether the floor is meant to be where it is, whatever other prices would earn at once."""
    return not given.hold.modelled or given.hold.step != 0 or given.hold.kept < 1


cdef int appraise_single(
    Policy policy, const PolicyInput* given, double floor, bint cut_for_risk, const Sheet* sheet, int place
) except -1:
    """Fill in the entry at `place`, for a floor that was chosen by the top bid's curves."""
    cdef double* worth = sheet.worth + place * sheet.price_count
    cdef double* failure_rates = sheet.failure_rates + place * sheet.price_count
    cdef Goal goal = policy.goal_of(given)
    cdef Range supported = guarded_range(given)
    cdef double low = floor, high = floor, price
    cdef Limits limits
    cdef int at
    policy.describe(given, &limits)
    cdef bint known = given.bid_curves != NULL and not policy.is_kept_out(given)
    cdef bint held = known and policy.needs_evidence(goal) and is_held(given)
    cdef bint steered = known and not held and not (policy.needs_evidence(goal) and policy.grid.measured is None)
    sheet.appraisals[place] = Appraisal(floor, steered or held, 0, goal.risk, limits.max_risk)
    if known:
        sheet.appraisals[place].level = policy.grid.price_level(given.bid_curves)
        for at in range(sheet.price_count):
            failure_rates[at] = policy.grid.failure_rate(given.bid_curves, sheet.prices[at])
    if steered:
        if policy.needs_evidence(goal):
            keep_tried(given, &supported)
        policy.keep_supported(given, &supported)
        low, high = min(supported.low.price, floor), max(supported.high.price, floor)
        if policy.needs_evidence(goal):
            low, high = min(low, limits.fallback), max(high, limits.fallback)
        if goal.objective == REVENUE_OBJECTIVE:
            revenue_gains(policy.grid, given, floor, limits.fallback, sheet, worth)
        else:
            risk_gains(floor, goal.risk, sheet, failure_rates, worth)
    for at in range(sheet.price_count):
        price = sheet.prices[at]
        worth[at] = worth_of(worth[at] if steered else 0, price - floor, cut_for_risk)
        worth[at] -= UNSUPPORTED * max(low - price, price - high, 0.0)
    return 0


cdef void revenue_gains(
    Grid grid, const PolicyInput* given, double floor, double fallback, const Sheet* sheet, double* gains
) noexcept:
    cdef double own = proven_revenue(grid, given, floor, fallback)
    cdef int at
    for at in range(sheet.price_count):
        gains[at] = proven_revenue(grid, given, sheet.prices[at], fallback) - own


cdef inline double proven_revenue(Grid grid, const PolicyInput* given, double floor, double fallback) noexcept:
    """Expected revenue, less what could be luck in a measured gain over the fallback floor."""
    cdef double header_bid = given.numbers.header_bid
    cdef double doubt = grid.doubt(given.bid_curves, floor, fallback, header_bid)
    return grid.revenue(given.bid_curves, floor, header_bid, NAN) - doubt


cdef void risk_gains(
    double floor, double risk, const Sheet* sheet, const double* failure_rates, double* gains
) noexcept:
    """The fall in expected pinball loss. Its best floor is the highest one within the risk."""
    cdef double total = 0, own = 0, below = 0, slope
    cdef int at
    for at in range(sheet.price_count):
        slope = risk - failure_rates[at]
        if below < floor:
            own = total + slope * (min(floor, sheet.prices[at]) - below)
        total += slope * (sheet.prices[at] - below)
        gains[at], below = total, sheet.prices[at]
    for at in range(sheet.price_count):
        gains[at] -= own


cdef int appraise_bidders(
    BidderPolicy bidders, const PolicyInput* given, const int* places, const Sheet* sheet
) except -1:
    """Call it after `bidders.decide`. `places` has each bidder's entry in the sheet, or -1 for none.

    Each bidder's floor is tried at other prices while the rest keep theirs.
    """
    cdef BidderCurves curves = bidders.curves
    cdef bint sweeping = False, kept_out = bidders.policy.is_kept_out(given), judged
    cdef Asked* each
    cdef int number, place, at
    for number in range(bidders.count):
        each, place = &bidders.asked[number], places[number]
        if each.entrant and not sweeping:
            curves.begin_sweep()
            sweeping = True
        judged = each.entrant != NULL and curves.evidence[each.entrant.slot] != TOO_LITTLE
        if place >= 0 and each.given.hold.own and is_held(&each.given):
            appraise_single(bidders.policy, &each.given, each.floor, False, sheet, place)
        elif place >= 0 and judged and not kept_out:
            appraise_entrant(bidders, each, sheet, place)
        elif place >= 0:
            appraise_single(bidders.policy, given, each.floor, bidders.cut_for_risk, sheet, place)
            # That is the worth of moving every bidder's floor, of which this one has a share.
            for at in range(place * sheet.price_count, (place + 1) * sheet.price_count):
                sheet.worth[at] /= sheet.floor_count
        if each.entrant:
            curves.pass_by(each.entrant)
    return 0


cdef void appraise_entrant(BidderPolicy bidders, Asked* each, const Sheet* sheet, int place) noexcept:
    """A risk is on all the bidders' floors together, so this one has none, and no failure rates."""
    cdef BidderCurves curves = bidders.curves
    cdef double* worth = sheet.worth + place * sheet.price_count
    cdef double own = curves.contribution(each.entrant), price, gain
    # The prices that were tried on either side of this one, and what each gained.
    cdef double below = -1, above = -1, gain_below = 0, gain_above = 0
    cdef int at
    sheet.appraisals[place] = Appraisal(
        each.floor, True, bidders.policy.grid.price_level(each.given.bid_curves), NAN, NAN
    )
    for at in range(sheet.price_count):
        price = sheet.prices[at]
        if price > above:
            below, gain_below, above = above, gain_above, max(price, TRIAL_STEP * above)
            if price <= each.floor < above:
                above = each.floor
            curves.set_floor(each.entrant, above)
            gain_above = curves.contribution(each.entrant) - own
        gain = gain_above + (gain_below - gain_above) * (above - price) / (above - below)
        worth[at] = worth_of(gain, price - each.floor, bidders.cut_for_risk)
        if each.given.hold.own:
            worth[at] -= UNSUPPORTED * max(min(each.tried.low.price, each.floor) - price, price - each.tried.high.price, 0.0)
    curves.set_floor(each.entrant, each.floor)
