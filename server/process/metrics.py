"""Plain HTTP beside the gRPC port: /metrics for Prometheus, and /healthz and /readyz for probes."""

import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from floorcast.server.process.messages import Series

# Each metric's labels and its help text.
COUNTERS = {
    "calls": (("method", "code"), "Calls, and requests on streams, by gRPC status."),
    "floors": (("auction", "reason"), "Impressions priced, by what decided the floor."),
    "values": (("auction", "field"), "Values looked up in the model's vocabulary."),
    "unseen_values": (("auction", "field"), "Values that were rare or absent in training."),
    "outcomes": (("auction", "result"), "Reported outcomes, accepted or duplicate."),
    "outcomes_ignored": (("auction", "reason"), "Accepted outcomes that drift did not learn from."),
    "outcomes_without_centre": (
        ("auction",),
        "Explored outcomes whose caller has yet to copy explore_centre from the answer.",
    ),
    "tf_serving_calls": (("auction",), "Batches that TF Serving answered."),
    "tf_serving_fallbacks": (("auction", "cause"), "Batches that the embedded engine took."),
    "streams_refused": ((), "Streams refused because max_streams were open."),
    "worker_restarts": ((), "Workers that ended and were replaced."),
}
HISTOGRAMS = {
    "call_seconds": (("method",), "From a request's arrival to its answer."),
    "floor_cpm": (("auction",), "Floors returned, in the gateway's currency."),
}
GAUGES: dict[str, tuple[tuple[str, ...], str, Callable[[list[float]], float]]] = {
    "workers": ((), "Workers that are serving.", sum),
    "open_streams": ((), "Streams that are open.", sum),
    "model_version": (("auction",), "The oldest version that a worker serves, or 0.", min),
    "model_age_seconds": (("auction",), "Time since the model was trained.", max),
    "models_skipped": (("auction",), "Wanted versions that cannot be loaded.", max),
    "paused": (("auction",), "1 while the brake has paused the model.", max),
    "paused_sites": (("auction",), "Sites and publishers that the brake has paused.", max),
    "settings_refused": ((), "1 while the settings file is invalid and old settings stay.", max),
    "drift_factor": (("auction",), "What the model's prices are multiplied by, overall.", max),
    "adaptation_paused": (("auction",), "1 while reports seem to lack wins, or losses.", max),
    "outcomes_waiting": (("auction", "reason"), "Outcomes that drift has yet to trust.", max),
    "brake_age_seconds": ((), "Time since the brake last ran and could see.", max),
    "brake_blind": (("auction",), "1 while faulty reports could hide a loss from the brake.", max),
}

Measure = Callable[[], tuple[Mapping[Series, float], list[Mapping[Series, float]]]]


def exposition(counters: Mapping[Series, float], gauges: Iterable[Mapping[Series, float]]) -> bytes:
    # Imported by the first scrape, so that it does not delay the start.
    from prometheus_client import core, generate_latest

    readings: dict[str, dict[Series, list[float]]] = defaultdict(lambda: defaultdict(list))
    readings["workers"][()] = []
    for each in (counters, *gauges):
        for series, value in each.items():
            readings[series[0]][series[1:]].append(value)

    class Families:
        def collect(self) -> Iterator[core.Metric]:
            for name, (labels, text) in COUNTERS.items():
                counter = core.CounterMetricFamily(f"floorcast_{name}", text, labels=labels)
                for values, (total,) in readings[name].items():
                    counter.add_metric(values, total)
                yield counter
            for name, (labels, text) in HISTOGRAMS.items():
                histogram = core.HistogramMetricFamily(f"floorcast_{name}", text, labels=labels)
                parts: dict[Series, dict[str, float]] = defaultdict(dict)
                for values, (total,) in readings[name].items():
                    parts[values[:-1]][values[-1]] = total
                for values, buckets in parts.items():
                    total = buckets.pop("sum")
                    histogram.add_metric(values, list(buckets.items()), total)
                yield histogram
            for name, (labels, text, combine) in GAUGES.items():
                gauge = core.GaugeMetricFamily(f"floorcast_{name}", text, labels=labels)
                for values, of_workers in readings[name].items():
                    gauge.add_metric(values, combine(of_workers))
                yield gauge

    return generate_latest(Families())


@contextmanager
def serving_metrics(
    listener: socket.socket, measure: Measure, is_ready: Callable[[], bool]
) -> Iterator[None]:
    class Pages(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, body = HTTPStatus.OK, b"ok\n"
            if path == "/metrics":
                body = exposition(*measure())
            elif path == "/readyz" and not is_ready():
                status, body = HTTPStatus.SERVICE_UNAVAILABLE, b"not ready\n"
            elif path not in ("/healthz", "/readyz"):
                status, body = HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(listener.getsockname(), Pages, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
