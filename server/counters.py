"""What one worker counts. The supervisor adds up the workers' totals; see metrics.py."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate

from grpc import StatusCode

from floorcast.auction import Auction
from floorcast.features.fields import FIELDS
from floorcast.pricing._counters import FLOOR_BOUNDS, PricingCounters
from floorcast.protos.floors_pb2 import Reason
from floorcast.server._call_counters import LATENCY_BOUNDS, CallCounters
from floorcast.server.process.messages import Series


class WorkerCounters:
    def __init__(self) -> None:
        self.pricing_counters = {auction: PricingCounters() for auction in Auction}
        self.calls: defaultdict[str, CallCounters] = defaultdict(CallCounters)
        self._events: Counter[Series] = Counter()
        self._lock = threading.Lock()

    def add(self, *series: str, count: int = 1) -> None:
        with self._lock:
            self._events[series] += count

    def totals(self) -> dict[Series, float]:
        with self._lock:
            totals: dict[Series, float] = dict(self._events)
        for method, calls in self.calls.items():
            for code in StatusCode:
                if (count := calls.statuses[code.value[0]]) or code is StatusCode.OK:
                    totals["calls", method, code.name] = count
            totals |= _histogram(
                ("call_seconds", method), LATENCY_BOUNDS, calls.latencies, calls.seconds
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
