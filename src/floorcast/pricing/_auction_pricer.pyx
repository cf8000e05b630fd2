"""The one path from impressions to floors, for the gateway, `score` and `evaluate` alike."""

import numpy as np

from floorcast.errors import ModelError, RequestError, no_rate
from floorcast.protos.floors_pb2 import GetFloorsResponse

cimport numpy as cnp
from cpython.time cimport time
from libc.math cimport NAN, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from floorcast.features._hasher cimport Impressions
from floorcast.protos._request cimport FloorsRequest
from floorcast.features._vocabulary cimport HashIndex, Vocabulary
from floorcast.pricing._drift cimport Drift
from floorcast.pricing._predictions cimport Predictions
from floorcast.pricing._arms cimport EXPLORE_ARM, NO_ARM
from floorcast.pricing._curves cimport Grid, BidCurves
from floorcast.pricing._guardrails cimport GuardrailRules
from floorcast.pricing._policy cimport Limits, Policy, PolicyInput, Range, guarded_range
from floorcast.protos._decision cimport Decision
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


cdef class AuctionPricer:
    """Prices one auction's impressions with one model, or none, under fixed settings.

    It is safe to share between threads. A new model or new settings make a new one.
    """

    cdef readonly object model
    cdef Vocabulary vocabulary
    cdef HashIndex media_types
    cdef object run_model
    cdef Policy policy
    cdef Grid grid
    cdef GuardrailRules rules
    cdef Drift drift
    cdef PricingCounters counters
    cdef dict currencies

    def __init__(self, settings, model, *, paused=False, drift=None, counters=None):
        cdef Currency currency
        self.model, self.drift, self.counters = model, drift, counters
        self.policy = Policy(settings.experiment, model, paused)
        self.grid = self.policy.grid
        self.rules = GuardrailRules(settings.policy)
        rates = settings.all_rates()
        model_currency = model.manifest.currency if model else settings.currency
        if model_currency not in rates:
            raise ModelError(
                f"{model.folder}: its prices are in {model_currency}; in the settings file, set "
                f'currency = "{model_currency}" or give {model_currency} a rate under [rates]'
            )
        if model:
            self.vocabulary, self.run_model = model.vocabulary, model.engine.curves
            if model.manifest.media_types:
                self.media_types = HashIndex(model.manifest.media_types)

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
        cdef list results = [], batch = []
        cdef double now = time()
        cdef Py_ssize_t at
        for request in requests:
            try:
                batch.append(self.prepare(request.impressions, request.currency, now))
                results.append(batch[len(batch) - 1])
            except RequestError as error:
                results.append(error)
        self.run(batch, time_remaining, self.counters)
        for at, request in enumerate(requests):
            if type(results[at]) is Predictions:
                try:
                    results[at] = self.respond(request, results[at])
                except Exception as error:
                    results[at] = error
        return results

    cdef bytes respond(self, FloorsRequest request, Predictions predictions):
        cdef cnp.ndarray answers = self.decide(predictions, request.risk, request.objective, request)
        return write_response(
            request,
            <Decision*>cnp.PyArray_DATA(answers),
            self.policy.arms.names,
            self.currency_named(request.currency).response_ending,
        )

    def predict(self, Impressions impressions not None, str currency):
        predictions = self.prepare(impressions, currency, time())
        self.run([predictions], None, None)
        return predictions

    def price(self, Predictions predictions not None, risk, int objective):
        """A row of ANSWER_COLUMNS for each impression, outside the experiment."""
        return self.decide(predictions, NAN if risk is None else risk, objective, None)

    def limits(self, Predictions predictions not None, risk, int objective):
        """A row of LIMIT_COLUMNS for each impression."""
        cdef Impressions impressions = predictions.impressions
        cdef cnp.ndarray found = np.empty((impressions.count, sizeof(Limits) // sizeof(double)))
        cdef BidCurves bid_curves
        cdef PolicyInput given
        cdef Py_ssize_t row
        given.risk, given.objective = NAN if risk is None else risk, objective
        for row in range(impressions.count):
            self.read_row(predictions, row, &bid_curves, &given)
            self.policy.describe(&given, <Limits*>cnp.PyArray_DATA(found) + row)
        return found

    def explore_centres(self, Impressions impressions not None, floors, chances, str currency):
        """What each explored floor was drawn around, from its `floor_probability`, or else NaN."""
        cdef Predictions unpriced = Predictions.__new__(Predictions)
        cdef cnp.ndarray centres = np.empty(impressions.count)
        cdef Range allowed
        cdef PolicyInput given
        cdef Py_ssize_t row
        unpriced.impressions, unpriced.unit = impressions, self.currency_named(currency).unit
        for row, floor, chance in zip(range(impressions.count), floors, chances, strict=True):
            self.read_row(unpriced, row, NULL, &given)
            allowed = guarded_range(&given)
            (<double*>cnp.PyArray_DATA(centres))[row] = self.policy.arms.centre_behind(
                floor, -1, chance, allowed.low.price, allowed.high.price, &given.ladder
            )
        return centres

    cdef void read_row(
        self, Predictions predictions, Py_ssize_t row, BidCurves* bid_curves, PolicyInput* given
    ) noexcept:
        given.unit, given.arm = predictions.unit, NO_ARM
        given.numbers = predictions.impressions.numbers_of(row)
        given.guardrails = self.rules.guardrails_for(predictions.impressions.hashes_of(row))
        given.ladder = self.rules.ladder_of(&given.guardrails, given.unit)
        given.bid_curves = bid_curves if predictions.read_curves(row, bid_curves) else NULL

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
        cdef cnp.ndarray curves = self.run_model(ids, time_remaining)
        if not (
            cnp.PyArray_TYPE(curves) == cnp.NPY_FLOAT32
            and cnp.PyArray_IS_C_CONTIGUOUS(curves)
            and cnp.PyArray_SIZE(curves) == rows * self.grid.width
            and curves.shape[0] == rows
        ):
            raise ModelError("the engine's curves are not what the model's manifest describes")
        for predictions in batch:
            rows = predictions.impressions.count
            predictions.curves, predictions.grid = curves[start:start + rows], self.grid
            predictions.media_types, predictions.drift = self.media_types, self.drift
            start += rows

    cdef cnp.ndarray decide(self, Predictions predictions, double risk, int objective, FloorsRequest request):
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
                    hashes, request.id, request.impression_ids[row]
                )
            self.policy.decide(&given, answer + row)
            if self.counters is not None:
                self.counters.count_decision(answer + row, predictions.unit)
                when = predictions.now if isnan(given.numbers.timestamp) else given.numbers.timestamp
                self.counters.priced.count(answer + row, self.policy.arms.names, not experiments, when)
        return answers
