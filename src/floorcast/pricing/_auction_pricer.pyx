"""The one path from impressions to floors, for the gateway, `score` and `evaluate` alike."""

import numpy as np

from floorcast.auction import Auction
from floorcast.errors import ModelError, RequestError, no_rate
from floorcast.protos.floors_pb2 import GetFloorsResponse

cimport cython
cimport numpy as cnp
from cpython.time cimport time
from libc.math cimport NAN, isnan, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from floorcast.features._hasher cimport Impressions, hash_of_bidder
from floorcast.protos._request cimport FloorsRequest, next_bidder
from floorcast.protos._wire cimport Span
from floorcast.features._vocabulary cimport HashIndex, Vocabulary
from floorcast.pricing._drift cimport Drift
from floorcast.pricing._predictions cimport Predictions
from floorcast.pricing._appraisal cimport Appraisal, Sheet, appraise_bidders, appraise_single
from floorcast.pricing._arms cimport EXPLORE_ARM, NO_ARM
from floorcast.pricing._bidder_curves cimport MOST_ENTRANTS
from floorcast.pricing._bidder_policy cimport BidderInput, BidderPolicy
from floorcast.pricing._curves cimport Grid, BidCurves
from floorcast.pricing._guardrails cimport GuardrailRules
from floorcast.pricing._held cimport NO_HOLD, HeldFloors
from floorcast.pricing._policy cimport ANY_OBJECTIVE, Limits, Policy, PolicyInput
from floorcast.protos._decision cimport BidderDecision, Decision
from floorcast.protos._response cimport write_response
from floorcast.pricing._counters cimport PricingCounters

cnp.import_array()


cdef class Currency:
    cdef double to_model
    # One of the gateway's currency, in this one.
    cdef double unit
    cdef bytes response_ending


cdef cnp.ndarray joined_hashes(list batch, Py_ssize_t rows):
    cdef Predictions predictions = batch[0]
    if len(batch) == 1:
        return predictions.impressions.hashes
    cdef cnp.npy_intp[2] shape = [rows, predictions.impressions.fields]
    cdef cnp.ndarray hashes = cnp.PyArray_EMPTY(2, shape, cnp.NPY_UINT64, 0)
    cdef uint64_t* out = <uint64_t*>cnp.PyArray_DATA(hashes)
    cdef Py_ssize_t size
    for predictions in batch:
        size = predictions.impressions.count * shape[1]
        memcpy(out, predictions.impressions.hashes_of(0), size * sizeof(uint64_t))
        out += size
    return hashes


cdef cnp.ndarray checked(cnp.ndarray curves, Py_ssize_t rows, Py_ssize_t width):
    if not (
        cnp.PyArray_TYPE(curves) == cnp.NPY_FLOAT32
        and cnp.PyArray_IS_C_CONTIGUOUS(curves)
        and cnp.PyArray_SIZE(curves) == rows * width
        and curves.shape[0] == rows
    ):
        raise ModelError("the engine's curves are not what the model's manifest describes")
    return curves


cdef class AuctionPricer:
    """Prices one auction's impressions with one model, or none, under fixed settings.

    It is safe to share between threads. A new model or new settings make a new one.
    """

    cdef readonly object model
    cdef Vocabulary vocabulary
    cdef HashIndex media_types
    cdef object run_model
    cdef object run_bidders
    cdef Py_ssize_t bidder_width
    cdef Policy policy
    cdef BidderPolicy bidder_policy
    cdef Grid grid
    cdef GuardrailRules rules
    cdef HeldFloors holds
    # One of the model's currency, in the gateway's.
    cdef double model_unit
    cdef Drift drift
    cdef PricingCounters counters
    cdef dict currencies

    def __init__(self, settings, model, auction, *, paused=False, paused_sites=(), drift=None, counters=None):
        cdef Currency currency
        self.model, self.drift, self.counters = model, drift, counters
        self.policy = Policy(settings.experiment, model, paused)
        self.grid = self.policy.grid
        self.rules = GuardrailRules(settings.policy, paused_sites)
        self.holds = HeldFloors(model.climb) if model and model.climb else None
        self.bidder_policy = BidderPolicy(self.policy, self.rules, self.holds, model, auction is Auction.FIRST)
        rates = settings.all_rates()
        model_currency = model.manifest.currency if model else settings.currency
        if model_currency not in rates:
            raise ModelError(
                f"{model.folder}: its prices are in {model_currency}; in the settings file, set "
                f'currency = "{model_currency}" or give {model_currency} a rate under [rates]'
            )
        self.model_unit = rates[model_currency]
        if model:
            self.vocabulary, self.run_model = model.vocabulary, model.engine.curves
            if model.manifest.media_types:
                self.media_types = HashIndex(model.manifest.media_types)
            if model.bidders:
                self.run_bidders, self.bidder_width = model.bidders.engine.curves, np.prod(model.bidders.shape)

        self.currencies = {}
        for name, rate in rates.items():
            self.currencies[name] = currency = Currency()
            currency.to_model, currency.unit = rate / rates[model_currency], 1 / rate
            ending = GetFloorsResponse(model_version=model.version if model else "", currency=name)
            currency.response_ending = ending.SerializeToString()
        self.currencies[""] = self.currencies[settings.currency]

    def answer_all(self, list requests not None, time_remaining=None):
        """For each FloorsRequest, its serialised response or its error. The model runs once."""
        cdef FloorsRequest request
        cdef list results = [], batch = [], with_bidders = []
        cdef double now = time()
        cdef Py_ssize_t at
        for request in requests:
            try:
                batch.append(self.prepare(request.impressions, request.currency, now))
                results.append(batch[len(batch) - 1])
                if request.impressions.named_bidders:
                    with_bidders.append(batch[len(batch) - 1])
            except RequestError as error:
                results.append(error)
        self.run(batch, time_remaining, self.counters)
        self.run_for_bidders(with_bidders, time_remaining)
        for at, request in enumerate(requests):
            if type(results[at]) is Predictions:
                try:
                    results[at] = self.respond(request, results[at])
                except Exception as error:
                    results[at] = error
        return results

    cdef bytes respond(self, FloorsRequest request, Predictions predictions):
        cdef cnp.npy_intp[2] shape = [request.impressions.named_bidders, sizeof(BidderDecision) // sizeof(double)]
        cdef cnp.ndarray by_bidder = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0) if shape[0] else None
        cdef BidderDecision* bidders = <BidderDecision*>cnp.PyArray_DATA(by_bidder) if shape[0] else NULL
        cdef cnp.ndarray answers = self.decide(predictions, request.risk, request.objective, request, bidders)
        return write_response(
            request,
            <Decision*>cnp.PyArray_DATA(answers),
            bidders,
            self.policy.arms.names,
            self.currency_named(request.currency).response_ending,
        )

    def predict(self, Impressions impressions not None, str currency, bint bidders=False):
        predictions = self.prepare(impressions, currency, time())
        self.run([predictions], None, None)
        self.run_for_bidders([predictions] if bidders else [], None)
        return predictions

    def price(self, Predictions predictions not None, risk, int objective):
        """A row of DECISION_COLUMNS for each impression, outside the experiment."""
        return self.decide(predictions, NAN if risk is None else risk, objective, None, NULL)

    def for_bidders(self, Predictions predictions not None, const uint64_t[::1] names, double[:, ::1] floors, goal):
        """As `price`, where each row asks the bidders whose `floors` are not NaN.

        Given a risk and an objective, it sets those floors. Given None, it tells their figures.
        It also returns [2, rows, bidders]: each one's chance of a bid, and what it adds to revenue.
        """
        cdef Impressions impressions = predictions.impressions
        if not (floors.shape[0] == impressions.count and floors.shape[1] == names.shape[0] <= MOST_ENTRANTS):
            raise ValueError("expected a floor for each impression and bidder")
        cdef cnp.ndarray answers = np.full((impressions.count, sizeof(Decision) // sizeof(double)), np.nan)
        cdef Decision* answer = <Decision*>cnp.PyArray_DATA(answers)
        each = np.full((2, impressions.count, names.shape[0] + 1), np.nan)
        cdef double[:, :, ::1] figures = each
        cdef BidderDecision found[MOST_ENTRANTS]
        cdef int columns[MOST_ENTRANTS]
        cdef BidCurves bid_curves
        cdef BidderInput bidders
        cdef PolicyInput given
        cdef Py_ssize_t row, at
        if goal:
            given.risk, given.objective = NAN if goal[0] is None else goal[0], goal[1]
        for row in range(impressions.count):
            self.read_row(predictions, row, &bid_curves, &given)
            self.begin_bidders(predictions, row, &bidders)
            for at in range(names.shape[0]):
                if not isnan(floors[row, at]):
                    bidders.names[bidders.count], columns[bidders.count] = names[at], at
                    bidders.count += 1
            if goal:
                self.policy.decide(&given, answer + row)
                self.bidder_policy.decide(&given, impressions.hashes_of(row), &bidders, answer + row, found)
                for at in range(bidders.count):
                    floors[row, columns[at]] = found[at].floor
            else:
                self.bidder_policy.gather(&given, impressions.hashes_of(row), &bidders)
                for at in range(bidders.count):
                    self.bidder_policy.asked[at].floor = floors[row, columns[at]]
                self.bidder_policy.describe(answer + row)
            self.bidder_policy.describe_each(columns, &figures[0, row, 0], &figures[1, row, 0])
        return answers, each[:, :, :names.shape[0]]

    def limits(
        self, Impressions impressions not None, str currency, risk, int objective, const uint64_t[:] bidders=None
    ):
        """A row of LIMIT_COLUMNS for each impression's single floor, or for that of its one bidder."""
        if bidders is not None and bidders.shape[0] != impressions.count:
            raise ValueError("expected a bidder for each impression")
        cdef cnp.ndarray found = np.empty((impressions.count, sizeof(Limits) // sizeof(double)))
        cdef double unit = self.currency_named(currency).unit
        cdef PolicyInput given
        cdef Py_ssize_t row
        given.risk, given.objective = NAN if risk is None else risk, objective
        for row in range(impressions.count):
            self.read_terms(impressions, row, unit, 0 if bidders is None else bidders[row], &given)
            self.policy.describe(&given, <Limits*>cnp.PyArray_DATA(found) + row)
        return found

    @property
    def ladders(self):
        """The steps of each ladder in the settings, by the number that `limits` gives it."""
        return {start: steps for steps, start in self.rules.ladder_starts.items()}

    def appraise(
        self, Predictions predictions not None, risk, const double[::1] prices not None,
        const uint64_t[::1] names not None, const int[::1] places not None,
        const unsigned char[:, ::1] asked not None,
    ):
        """APPRAISAL_COLUMNS, and each price's worth and failure rate, all by row and then by floor.

        With no `names`, a row has its single floor. Otherwise it names those that it has `asked`,
        and `places` has the place of each one's floor in the results, or -1 to leave it out.
        """
        cdef Impressions impressions = predictions.impressions
        if not (asked.shape[0] == impressions.count and asked.shape[1] == names.shape[0] == places.shape[0]):
            raise ValueError("expected to be told which bidders each impression asks")
        cdef Sheet sheet
        sheet.prices = &prices[0] if prices.shape[0] else NULL
        sheet.price_count = prices.shape[0]
        sheet.floor_count = np.max(places, initial=0) + 1
        shape = impressions.count, sheet.floor_count
        cdef cnp.ndarray found = np.full((*shape, sizeof(Appraisal) // sizeof(double)), np.nan)
        cdef cnp.ndarray worth = np.zeros((*shape, len(prices))), failure_rates = np.full_like(worth, np.nan)
        cdef BidderDecision floors[MOST_ENTRANTS]
        cdef int own_places[MOST_ENTRANTS]
        cdef BidCurves bid_curves
        cdef BidderInput bidders
        cdef PolicyInput given
        cdef Decision decision
        cdef Py_ssize_t row, at, first
        given.risk, given.objective = NAN if risk is None else risk, ANY_OBJECTIVE
        for row in range(impressions.count):
            first = row * sheet.floor_count
            sheet.appraisals = <Appraisal*>cnp.PyArray_DATA(found) + first
            sheet.worth = <double*>cnp.PyArray_DATA(worth) + first * sheet.price_count
            sheet.failure_rates = <double*>cnp.PyArray_DATA(failure_rates) + first * sheet.price_count
            self.read_row(predictions, row, &bid_curves, &given)
            self.policy.decide(&given, &decision)
            if not (names.shape[0] and self.bidder_policy.first_price):
                for at in range(sheet.floor_count):
                    appraise_single(self.policy, &given, decision.floor, False, &sheet, at)
                continue
            self.begin_bidders(predictions, row, &bidders)
            for at in range(names.shape[0]):
                if asked[row, at] and bidders.count < MOST_ENTRANTS:
                    bidders.names[bidders.count], own_places[bidders.count] = names[at], places[at]
                    bidders.count += 1
            self.bidder_policy.decide(&given, impressions.hashes_of(row), &bidders, &decision, floors)
            appraise_bidders(self.bidder_policy, &given, own_places, &sheet)
        return found, worth, failure_rates

    @cython.final
    cdef inline void read_terms(
        self, Impressions impressions, Py_ssize_t row, double unit, uint64_t bidder, PolicyInput* given
    ) noexcept:
        """All that bears on a floor but the model. `bidder` is 0 for the single floor."""
        given.unit, given.arm, given.numbers = unit, NO_ARM, impressions.numbers_of(row)
        given.guardrails = self.rules.guardrails_for(impressions.hashes_of(row), bidder)
        given.ladder = self.rules.ladder_of(&given.guardrails, unit)
        given.cell, given.hold = -1, NO_HOLD
        # The climb's floors are multiples of the current one.
        if self.holds is not None and not (isnan(given.numbers.current_floor) and isnan(given.guardrails.default_floor)):
            given.cell = self.holds.cell_of(impressions.hashes_of(row))
            given.hold = self.holds.hold_for(given.cell, bidder, 1 / (unit * self.model_unit))

    cdef void read_row(
        self, Predictions predictions, Py_ssize_t row, BidCurves* bid_curves, PolicyInput* given
    ) noexcept:
        self.read_terms(predictions.impressions, row, predictions.unit, 0, given)
        given.bid_curves = bid_curves if predictions.read_curves(row, bid_curves) else NULL

    cdef void begin_bidders(self, Predictions predictions, Py_ssize_t row, BidderInput* bidders) noexcept:
        bidders.count, bidders.output = 0, NULL
        if predictions.bidder_output is not None:
            bidders.output = <float*>cnp.PyArray_DATA(predictions.bidder_output) + row * self.bidder_width
            bidders.shift = predictions.shift_of(row) - log(predictions.rate)

    cdef Currency currency_named(self, str name):
        currency = self.currencies.get(name) or self.currencies.get(name.strip().upper())
        if currency is None:
            raise no_rate(name)
        return currency

    cdef Predictions prepare(self, Impressions impressions, str currency_name, double now):
        """Predictions that have no curves yet."""
        cdef Currency currency = self.currency_named(currency_name)
        cdef Predictions predictions = Predictions.__new__(Predictions)
        predictions.impressions, predictions.now = impressions, now
        predictions.rate, predictions.unit = currency.to_model, currency.unit
        if self.grid is not None:
            impressions.hash_numbers(predictions.rate, now)
        return predictions

    cdef run(self, list batch, time_remaining, PricingCounters counters):
        """Give each of the Predictions its curves, from one run of the model."""
        cdef Predictions predictions
        cdef Py_ssize_t rows = 0, start = 0
        for predictions in batch:
            rows += predictions.impressions.count
        if self.grid is None or rows == 0:
            return
        cdef cnp.ndarray ids = self.vocabulary.encode(joined_hashes(batch, rows))
        if counters is not None:
            counters.count_ids(self.vocabulary, ids)
        cdef cnp.ndarray curves = checked(self.run_model(ids, time_remaining), rows, self.grid.width)
        for predictions in batch:
            rows = predictions.impressions.count
            predictions.curves, predictions.grid = curves[start:start + rows], self.grid
            predictions.media_types, predictions.drift = self.media_types, self.drift
            start += rows

    cdef run_for_bidders(self, list batch, time_remaining):
        cdef Predictions predictions
        cdef Py_ssize_t rows = 0, start = 0
        for predictions in batch:
            rows += predictions.impressions.count
        if self.run_bidders is None or rows == 0:
            return
        ids = self.vocabulary.encode(joined_hashes(batch, rows))
        cdef cnp.ndarray output = checked(self.run_bidders(ids, time_remaining), rows, self.bidder_width)
        for predictions in batch:
            predictions.bidder_output = output[start:start + predictions.impressions.count]
            start += predictions.impressions.count

    cdef int decide_bidders(
        self, Predictions predictions, FloorsRequest request, Py_ssize_t row, const PolicyInput* given,
        Decision* decision, BidderDecision* out,
    ) except -1:
        """Returns how many the impression names."""
        cdef const uint64_t* hashes = predictions.impressions.hashes_of(row)
        cdef Span rest = request.impression_messages[row], name
        cdef BidderInput bidders
        self.begin_bidders(predictions, row, &bidders)
        while next_bidder(&rest, &name):
            bidders.names[bidders.count] = hash_of_bidder(name.data, name.size)
            if given.arm == EXPLORE_ARM:
                bidders.explore_steps[bidders.count] = self.policy.arms.draw_step(
                    hashes, request.id, request.impression_ids[row], bidders.names[bidders.count]
                )
            bidders.count += 1
        if bidders.count:
            self.bidder_policy.decide(given, hashes, &bidders, decision, out)
        return bidders.count

    cdef cnp.ndarray decide(
        self, Predictions predictions, double risk, int objective, FloorsRequest request, BidderDecision* bidders
    ):
        cdef Impressions impressions = predictions.impressions
        cdef cnp.npy_intp[2] shape = [impressions.count, sizeof(Decision) // sizeof(double)]
        cdef cnp.ndarray answers = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef Decision* answer = <Decision*>cnp.PyArray_DATA(answers)
        cdef bint experiments = request is not None and not request.dry_run
        cdef const uint64_t* hashes
        cdef double when
        cdef BidCurves bid_curves
        cdef PolicyInput given
        cdef Py_ssize_t row
        given.risk, given.objective = risk, objective
        for row in range(impressions.count):
            hashes = impressions.hashes_of(row)
            self.read_row(predictions, row, &bid_curves, &given)
            if experiments:
                given.arm = self.policy.arms.assign(hashes, request.id)
            if given.arm == EXPLORE_ARM:
                given.explore_step = self.policy.arms.draw_step(
                    hashes, request.id, request.impression_ids[row], 0
                )
            self.policy.decide(&given, answer + row)
            if bidders != NULL:
                bidders += self.decide_bidders(predictions, request, row, &given, answer + row, bidders)
            if self.counters is not None:
                self.counters.count_decision(answer + row, predictions.unit)
                when = predictions.now if isnan(given.numbers.timestamp) else given.numbers.timestamp
                self.counters.priced.count(answer + row, self.policy.arms.names, not experiments, when)
        return answers
