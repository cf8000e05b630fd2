LATENCY_BOUNDS: tuple[float, ...]

class CallCounters:
    statuses: list[int]
    latencies: list[int]
    seconds: float
