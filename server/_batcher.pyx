"""Prices the requests that are ready together, with one run of each auction's model.

A batch is whatever arrived in one turn of the event loop, so nothing waits on a timer.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from floorcast.server.admission import ExpiredError
from floorcast.server.status import Status

cimport cython
from cpython.time cimport monotonic
from libc.math cimport INFINITY, fmin

from floorcast.protos._request cimport FloorsRequest, read_request
from floorcast.server._call cimport Request
from floorcast.server._queue cimport RequestQueue

# A batch is closed at either size, so that the sockets are read every few milliseconds.
BATCH_ROWS = 512
cdef Py_ssize_t MOST_ROWS = BATCH_ROWS, MOST_WEIGHT = 262_144
cdef int EXHAUSTED = Status.RESOURCE_EXHAUSTED


@cython.final
cdef class Batch:
    cdef object pricer
    cdef Py_ssize_t max_impressions, max_field_bytes, rows
    cdef double started, deadline
    cdef list requests
    # For each request: None if it is one of `priced`, or its translation, or its error.
    cdef list readings
    cdef list priced

    def __cinit__(self, pricer):
        serve = pricer.settings.serve
        self.max_impressions, self.max_field_bytes = serve.max_impressions, serve.max_field_bytes
        self.pricer, self.started, self.deadline = pricer, monotonic(), INFINITY
        self.requests, self.readings, self.priced = [], [], []

    cdef add(self, Request request):
        cdef FloorsRequest native
        reading = None
        try:
            if request.call.deadline <= self.started:
                raise ExpiredError("the deadline passed while the call waited")
            if request.translate is None:
                self.add_native(self.read(request.message))
            else:
                reading = request.translate(request.message, self.pricer.settings)
                for native in [self.read(message) for message in reading.requests]:
                    self.add_native(native)
            self.deadline = fmin(self.deadline, request.call.deadline)
        except Exception as error:
            reading = error
        self.requests.append(request)
        self.readings.append(reading)

    cdef FloorsRequest read(self, bytes message):
        return read_request(message, self.max_impressions, self.max_field_bytes)

    cdef add_native(self, FloorsRequest native):
        self.priced.append(native)
        self.rows += native.impressions.count

    def time_remaining(self):
        return None if self.deadline == INFINITY else self.deadline - monotonic()

    cpdef list price(self):
        """A response or an error for each of `priced`. This alone may run on another thread."""
        try:
            return self.pricer.answer_all(self.priced, self.time_remaining)
        except Exception as error:
            return [error] * len(self.priced)

    cdef reply(self, list results):
        cdef Request request
        cdef Py_ssize_t start, end = 0
        for request, result in zip(self.requests, self.readings):
            if result is None:
                result, end = results[end], end + 1
            elif not isinstance(result, Exception):
                start, end = end, end + len(result.requests)
                result = translate_back(result, results[start:end])
            if type(result) is bytes:
                request.answer(result)
            else:
                request.fail(result)


cdef translate_back(translation, list results):
    for result in results:
        if type(result) is not bytes:
            return result
    try:
        return translation.response(results)
    except Exception as error:
        return error


@cython.final
cdef class Batcher:
    """A batch of `off_loop_rows` or more is priced on a thread, while the next one gathers."""

    cdef object reloader, call_soon, thread
    cdef double off_loop_rows
    cdef RequestQueue queue
    cdef list callbacks
    cdef bint scheduled, pricing_off_loop

    def __init__(self, reloader, off_loop_rows):
        self.reloader, self.off_loop_rows = reloader, off_loop_rows
        self.call_soon, self.thread = asyncio.get_running_loop().call_soon, ThreadPoolExecutor(1)
        self.queue, self.callbacks = RequestQueue(), []
        self.queue.max_backlog = reloader.pricer.settings.serve.max_backlog_ms / 1000

    def submit(self, Request request not None, translate=None):
        """Price a GetFloorsRequest, or what `translate(message, settings)` makes of a message.

        A translation has `requests`, which are native, and `response(their responses)`.
        """
        request.translate = translate
        if self.queue.admit(request):
            self.schedule()
        else:
            request.refuse(EXHAUSTED, "the gateway is overloaded")

    def after_turn(self, callback):
        """Call back once the batch that is gathering has had its turn."""
        self.callbacks.append(callback)
        self.schedule()

    cdef schedule(self):
        if not self.scheduled:
            self.scheduled = True
            self.call_soon(self._take_turn)

    def _take_turn(self):
        try:
            if self.queue.weight and not self.pricing_off_loop:
                self.start_batch()
        finally:
            callbacks, self.callbacks, self.scheduled = self.callbacks, [], False
            if self.queue.weight and not self.pricing_off_loop:
                self.schedule()
            for callback in callbacks:
                callback()

    cdef start_batch(self):
        cdef Batch batch = Batch(self.reloader.pricer)
        cdef RequestQueue queue = self.queue
        queue.max_backlog = batch.pricer.settings.serve.max_backlog_ms / 1000
        while batch.rows < MOST_ROWS and queue.taken_weight < MOST_WEIGHT:
            if (request := queue.take()) is None:
                break
            batch.add(request)
        if batch.rows < self.off_loop_rows:
            self.finish_batch(batch, batch.price())
        else:
            self.pricing_off_loop = True
            priced = asyncio.wrap_future(self.thread.submit(batch.price))
            priced.add_done_callback(partial(self._finish_off_loop, batch))

    def _finish_off_loop(self, Batch batch, priced):
        self.pricing_off_loop = False
        self.schedule()
        self.finish_batch(batch, priced.result())

    cdef finish_batch(self, Batch batch, list results):
        batch.reply(results)
        self.queue.finish_batch(batch.started)
