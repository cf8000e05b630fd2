"""What one worker counts. The supervisor adds up the workers' totals; see metrics.py."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate

from floorcast.auction import Auction
from floorcast.features.fields import FIELDS
from floorcast.pricing._counters import FLOOR_BOUNDS, PricingCounters
from floorcast.protos.floors_pb2 import Reason
from floorcast.server.process.messages import Series

LATENCY_BOUNDS = (25e-6, 5e-5, 1e-4, 25e-5, 5e-4, 1e-3, 25e-4, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.5, 2)


@dataclass(slots=True)
class Latency:
    buckets: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    seconds: float = 0


class WorkerCounters:
    def __init__(self) -> None:
        self.pricing_counters = {auction: PricingCounters() for auction in Auction}
        # Of the calls that were answered, by method.
        self.latency: defaultdict[str, Latency] = defaultdict(Latency)
        self._events: Counter[Series] = Counter()
        self._lock = threading.Lock()

    def add(self, *series: str, count: int = 1) -> None:
        with self._lock:
            self._events[series] += count

    def totals(self) -> dict[Series, float]:
        with self._lock:
            totals: dict[Series, float] = dict(self._events)
        for method, latency in self.latency.items():
            totals["calls", method, "OK"] = sum(latency.buckets)
            totals |= _histogram(
                ("call_seconds", method), LATENCY_BOUNDS, latency.buckets, latency.seconds
            )
        for auction, counters in self.pricing_counters.items():
            name = auction.value
            floors = counters.floors.tolist()
            totals |= _histogram(("floor_cpm", name), FLOOR_BOUNDS, floors, counters.floor_sum)
            for reason, number in Reason.items()[1:]:
                label = reason.removeprefix("REASON_").lower()
                totals["floors", name, label] = int(counters.reasons[number])
            for each, looked_up, unseen in zip(
                FIELDS, counters.looked_up, counters.unseen, strict=True
            ):
                if looked_up:
                    totals["values", name, each.column] = int(looked_up)
                    totals["unseen_values", name, each.column] = int(unseen)
        return totals


def _histogram(
    series: Series, bounds: Iterable[float], counters: list[int], total: float
) -> dict[Series, float]:
    """Cumulative counts under each bound, then the sum, each as one more label."""
    labels = [*(str(float(bound)) for bound in bounds), "+Inf", "sum"]
    values = [*accumulate(counters), total]
    return {(*series, label): value for label, value in zip(labels, values, strict=True)}
