"""A floor for each of an impression's bidders, once its single floor has been decided."""

cimport cython
from libc.math cimport NAN, floor as round_down

from floorcast.pricing._arms cimport CONTROL_ARM, EXPLORE_ARM, EXPLORE_STEPS, centre_among
from floorcast.pricing._bidder_curves cimport IGNORES, RESPONDS
from floorcast.pricing._policy cimport guarded_range, home_floor, keep_tried, on_ladder

cdef int RISK_HALVINGS = 7


cdef inline double within(const Range* allowed, double floor) noexcept:
    return min(max(floor, allowed.low.price), allowed.high.price)


@cython.final
cdef class BidderPolicy:
    def __init__(self, Policy policy, GuardrailRules rules, HeldFloors holds, model, bint first_price):
        self.policy, self.rules, self.holds, self.first_price = policy, rules, holds, first_price
        if model is not None and model.bidders is not None:
            self.curves = BidderCurves(model.bidders.traits)

    cdef int decide(
        self, const PolicyInput* given, const uint64_t* hashes, const BidderInput* bidders,
        Decision* decision, BidderDecision* out,
    ) except -1:
        """The decision's failure rate and revenue become those of the floors in `out`."""
        cdef Policy policy = self.policy
        cdef bint standing = (
            given.guardrails.off > 0 or policy.is_paused(given) or policy.is_held_out(given) or given.arm == CONTROL_ARM
        )
        cdef Asked* each
        cdef int at
        if not self.first_price:
            for at in range(bidders.count):
                out[at] = BidderDecision(decision.floor, decision.shadow_floor, decision.explore_centre)
            return 0
        self.gather(given, hashes, bidders)
        if not standing:
            self.choose(given, decision)
            self.keep_within(policy.goal_of(given).risk)
            if given.arm == EXPLORE_ARM:
                self.explore(&bidders.explore_steps[0])
                self.keep_within(given.guardrails.max_risk)
        for at in range(self.count):
            each = &self.asked[at]
            out[at] = BidderDecision(each.floor, each.floor if policy.shadow and not standing else NAN, each.centre)
            if standing or policy.shadow:
                out[at].floor = each.floor = policy.standing_floor(&each.given)
            if each.repeats >= 0:
                out[at] = out[each.repeats]
        self.describe(decision)
        return 0

    cdef void gather(self, const PolicyInput* given, const uint64_t* hashes, const BidderInput* bidders) noexcept:
        cdef Range allowed = guarded_range(given)
        cdef bint known = bidders.output != NULL and given.bid_curves != NULL
        cdef int first_mention[MOST_ENTRANTS]
        cdef Asked* each
        cdef int at, slot
        self.count, self.cut_for_risk = bidders.count, False
        if known:
            self.curves.begin(
                bidders.output, self.policy.grid.price_level(given.bid_curves), bidders.shift, given.numbers.header_bid
            )
            for slot in range(self.curves.bidders):
                first_mention[slot] = -1
        for at in range(self.count):
            each = &self.asked[at]
            each[0] = Asked(NULL, -1, given[0], allowed, allowed, False, 0, 0, NAN)
            if given.cell >= 0 and given.bid_curves != NULL:
                each.given.hold = self.holds.hold_for(given.cell, bidders.names[at], given.bid_curves.rate)
            if self.rules.names_bidders:
                each.given.guardrails = self.rules.guardrails_for(hashes, bidders.names[at])
                each.given.ladder = self.rules.ladder_of(&each.given.guardrails, given.unit)
                each.allowed = guarded_range(&each.given)
            if each.given.guardrails.off > 0:
                each.allowed.low.price = each.allowed.high.price = self.policy.standing_floor(&each.given)
                each.given.ladder.count = 0
            slot = self.curves.slots.find(bidders.names[at]) if known else -1
            if slot >= 0 and first_mention[slot] >= 0:
                each.repeats = first_mention[slot]
            elif slot >= 0:
                each.entrant, first_mention[slot] = self.curves.enter(slot), at

    cdef int choose(self, const PolicyInput* given, const Decision* decision) except -1:
        cdef double single = decision.shadow_floor if self.policy.shadow else decision.floor
        cdef bint any_responds = False
        cdef Asked* each
        cdef int at, evidence
        if given.arm == EXPLORE_ARM:
            single = self.policy.choose(given, NAN).price
        for at in range(self.count):
            each = &self.asked[at]
            evidence = self.curves.evidence[each.entrant.slot] if each.entrant else -1
            each.responds, each.tried = evidence == RESPONDS and each.given.hold.modelled, each.allowed
            each.wanted = 0 if evidence == IGNORES else single
            if each.responds:
                each.wanted, any_responds = self.curves.median_bid(each.entrant), True
            if each.given.hold.own:
                keep_tried(&each.given, &each.tried)
                if not each.given.hold.modelled:
                    each.wanted = home_floor(&each.given)
            each.wanted = within(&each.tried, each.wanted)
        if any_responds:
            self.respond_to_each_other()
        for at in range(self.count):
            each = &self.asked[at]
            if each.given.hold.own:
                single = each.wanted if each.given.hold.modelled else home_floor(&each.given)
                each.wanted = within(&each.allowed, self.policy.as_held(&each.given, single))
        return 0

    cdef void respond_to_each_other(self) noexcept:
        """One sweep, in which each bidder that responds gets its best floor against the rest."""
        cdef double ticks = self.policy.grid.ticks_per_unit * self.asked[0].given.bid_curves.rate
        cdef Asked* each
        cdef int at
        for at in range(self.count):
            if self.asked[at].entrant:
                self.curves.set_floor(self.asked[at].entrant, self.asked[at].wanted)
        self.curves.begin_sweep()
        for at in range(self.count):
            each = &self.asked[at]
            if each.responds:
                each.wanted = self.curves.best_response(each.entrant, each.tried.low.price, each.tried.high.price)
                each.wanted = self.policy.grid.price_of(each.given.bid_curves, round_down(each.wanted * ticks + 0.5))
                each.wanted = within(&each.tried, each.wanted)
                self.curves.set_floor(each.entrant, each.wanted)
            if each.entrant:
                self.curves.pass_by(each.entrant)

    cdef void explore(self, const int* steps) noexcept:
        cdef double floors[EXPLORE_STEPS]
        cdef double low, high
        cdef Asked* each
        cdef int at
        for at in range(self.count):
            each = &self.asked[at]
            low, high = each.allowed.low.price, each.allowed.high.price
            if not each.entrant:
                # Only the single floor's curve can tell what is within `max_risk` for this one.
                high = max(min(high, self.policy.allowed_range(&each.given).high.price), low)
            self.policy.arms.draw_around(
                each.floor, low, high, self.policy.least_margin(&each.given, low), &each.given.ladder, floors
            )
            each.wanted, each.centre = floors[steps[at]], centre_among(floors)

    cdef void keep_within(self, double risk) noexcept:
        """Give the wanted floors, with all their margins cut by one share if the risk needs it."""
        cdef double safe = 0, unsafe = 1
        cdef int halving
        self.cut_for_risk = self.settle(1) > risk
        if not self.cut_for_risk:
            return
        for halving in range(RISK_HALVINGS):
            if self.settle((safe + unsafe) / 2) > risk:
                unsafe = (safe + unsafe) / 2
            else:
                safe = (safe + unsafe) / 2
        self.settle(safe)

    cdef double settle(self, double share) noexcept:
        """Set floors this share of the way up to those wanted. The failure rate, or NaN."""
        cdef bint known = False
        cdef double low, tick
        cdef Asked* each
        cdef int at
        for at in range(self.count):
            each = &self.asked[at]
            each.floor, low = each.wanted, each.allowed.low.price
            if share < 1:
                tick = self.policy.grid.tick_of(each.given.bid_curves, low + share * (each.wanted - low))
                each.floor = max(self.policy.grid.price_of(each.given.bid_curves, tick - 1), low)
            each.floor = on_ladder(&each.given, &each.allowed, each.floor)
            if each.entrant:
                self.curves.set_absence(each.entrant, each.floor)
                known = True
        return self.curves.failure_rate() if known else NAN

    cdef void describe(self, Decision* decision) noexcept:
        """The figures count only the bidders that the model knows, so it must know half of them."""
        cdef int at, known = 0
        for at in range(self.count):
            if self.asked[at].entrant:
                self.curves.set_absence(self.asked[at].entrant, self.asked[at].floor)
                self.curves.set_floor(self.asked[at].entrant, self.asked[at].floor)
            known += self.asked[at].entrant != NULL or self.asked[at].repeats >= 0
        if known and 2 * known >= self.count:
            decision.failure_rate, decision.expected_revenue = self.curves.failure_rate(), self.curves.revenue()

    cdef void describe_each(self, const int* columns, double* bid_chances, double* contributions) noexcept:
        """After `describe`. Each bidder that the model knows has its figures put in its column."""
        cdef Entrant* entrant
        cdef bint begun = False
        cdef int at
        for at in range(self.count):
            entrant = self.asked[at].entrant
            if entrant:
                if not begun:
                    self.curves.begin_sweep()
                    begun = True
                bid_chances[columns[at]] = self.curves.bid_chance(entrant)
                contributions[columns[at]] = self.curves.contribution(entrant)
                self.curves.pass_by(entrant)
