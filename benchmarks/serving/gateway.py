"""The gateway beside an empty grpcio call, MLServer and Triton: one core each, load on another.

It needs Linux, two cores and h2load. For MLServer and Triton, first run
`benchmarks/serving/peers/install.sh FOLDER`, and pass `--peers FOLDER`. The traffic is simulated.
"""

import argparse
import json
import math
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from benchmarks.serving.grpc_load import Call, answers_a_second, open_loop_latencies
from benchmarks.serving.overload import overload
from floorcast.auction import Auction
from floorcast.protos import floors_pb2 as pb
from floorcast.server.local import LocalGateway, local_gateway
from floorcast.settings import Settings
from tests.protos.messages import add_impressions
from tests.stores import load_log

ROWS = (
    "single", "connections", "hundred", "latency", "openrtb", "overload",
    "bidders", "cpu", "stream", "drift", "start", "memory",
)  # fmt: skip
# "grpcio" is the gateway on its other transport.
PEERS = ("empty", "grpcio", "mlserver", "triton")
SERVICE = "/floorcast.v1.FloorService"
INFER = "/inference.GRPCInferenceService/ModelInfer"
SCRIPTS = Path(__file__).with_name("peers")
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]

OURS, EMPTY = "floorcast", "empty grpcio"
SINGLE = "Single impressions, 4 connections of 16 calls, calls/s"
CONNECTIONS = "Single impressions, 64 connections of one call, calls/s"
STREAM = "Single impressions on streams, a second"
HUNDRED, LATENCY = "Calls of 100, impressions/s", "p99, open loop, ms"
OPENRTB, START = "One bid request, calls/s", "From launch to the first answer, s"
BIDDERS = "Single impressions, revenue objective, calls/s"
ROW_OF = {
    SINGLE: "single", CONNECTIONS: "connections", STREAM: "stream", HUNDRED: "hundred",
    LATENCY: "latency",
}  # fmt: skip
# Of the empty server's full rate, at which it would itself have no steady latency.
LATENCY_LOAD = {OURS: 1, EMPTY: 0.5}
# Batches grow with the load, so the share of a core that is busy does not grow in step with it.
CPU_LOADS = (0.05, 0.1, 0.25, 0.5)
OVERLOAD, OVERLOAD_SIZES, DEADLINE_MS = 5, (1, 10, 20), 20
BID_REQUEST = {
    "id": "r1",
    "imp": [{"id": "1", "tagid": "/1234/slot-1", "banner": {"w": 300, "h": 250}, "bidfloor": 0.1}],
    "site": {"domain": "news.example", "page": "https://news.example/tech/1", "cat": ["IAB19"]},
    "device": {
        "ua": "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 "
        "(KHTML, like Gecko) Version/17.4 Mobile/15E148 Safari/604.1",
        "geo": {"country": "USA", "region": "NJ"},
    },
    "user": {"id": "u7"},
}


@contextmanager
def on_server_core() -> Iterator[None]:
    """Processes started in the block stay on that core. All else then runs on the other."""
    os.sched_setaffinity(0, {SERVER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {LOAD_CORE})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def run_jobs(auction: Auction, *jobs: list[str | Path]) -> None:
    command = Path(sys.executable).with_name("floorcast")
    for job in jobs:
        subprocess.run([command, *job, "--auction", auction], check=True, capture_output=True)


class Bench:
    def __init__(self, folder: Path, stack: ExitStack, rows: int, auction: Auction) -> None:
        self.folder, self.stack, self.auction = folder, stack, auction
        self.log, self.models = folder / f"{auction}.csv", folder / "models"
        self.training_rows = rows
        self.train(auction)
        self.sample = load_log([self.log], Settings()).head(1000)
        self.figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        # Each heading's calls, by server.
        self.calls: dict[str, dict[str, Call]] = defaultdict(dict)

    def train(self, auction: Auction) -> None:
        log = self.folder / f"{auction}.csv"
        simulate = ["simulate", "--rows", str(self.training_rows), "--out", log]
        run_jobs(auction, simulate, ["train", log, "--out", self.models])

    def request(self, count: int, auction: Auction | None = None) -> pb.GetFloorsRequest:
        number = (auction or self.auction).wire_number
        request = pb.GetFloorsRequest(id="r1", auction=number, risk=0.3)
        add_impressions(self.sample.head(count).drop("floor"), request.impressions.add)
        for impression in request.impressions:
            impression.current_floor = 0.5
        return request

    def floors(self, address: str, count: int, auction: Auction | None = None) -> Call:
        request = self.request(count, auction).SerializeToString()
        return Call(address, f"{SERVICE}/GetFloors", request, in_flight=16 if count < 100 else 4)

    def gateway(self, settings: str = "") -> LocalGateway:
        config = self.folder / f"{time.monotonic_ns()}.toml"
        config.write_text(settings)
        with on_server_core():
            return self.stack.enter_context(local_gateway(self.models, config))

    def add_single(self, name: str, call: Call) -> None:
        self.calls[SINGLE][name] = call
        self.calls[CONNECTIONS][name] = replace(call, connections=64, in_flight=1)

    def add_floor_service(self, name: str, address: str) -> None:
        single, path = self.floors(address, 1), f"{SERVICE}/StreamFloors"
        self.add_single(name, single)
        self.calls[STREAM][name] = replace(single, path=path, messages=1000, in_flight=1)
        if name in LATENCY_LOAD:
            self.calls[LATENCY][name] = single
        if name == OURS:
            for auction in Auction:
                self.calls[HUNDRED][f"{OURS}, {auction} price"] = self.floors(address, 100, auction)
        else:
            self.calls[HUNDRED][name] = self.floors(address, 100)

    def launch(
        self, name: str, command: list[str], environment: dict[str, str], first: Call
    ) -> None:
        started = time.perf_counter()
        with on_server_core(), (self.folder / "peer.log").open("w") as output:
            process = subprocess.Popen(
                command, env=os.environ | environment, cwd=self.folder, stdout=output, stderr=output
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        while True:
            try:
                first.once(1)
                break
            except grpc.RpcError:  # It may listen before its models have loaded.
                if process.poll() is not None or time.perf_counter() - started > 120:
                    sys.exit(f"{name} did not start:\n{(self.folder / 'peer.log').read_text()}")
                time.sleep(0.05)
        self.figures[START][name].append(time.perf_counter() - started)

    def add_empty(self) -> None:
        port = free_port()
        self.add_floor_service(EMPTY, f"127.0.0.1:{port}")
        command = [sys.executable, str(SCRIPTS / "empty.py"), str(port)]
        self.launch(EMPTY, command, {}, self.calls[SINGLE][EMPTY])

    def add_peer(self, peer: str, environments: Path) -> None:
        folder, port = self.folder / peer, free_port()
        folder.mkdir()
        script = [environments / peer / "bin/python", SCRIPTS / f"prepare_{peer}.py"]
        subprocess.run([*script, folder, self.log, str(port), str(free_port())], check=True)
        for variant in ("plain", "batched"):
            single, hundred = (
                Call(f"127.0.0.1:{port}", INFER, (folder / f"{variant}-{n}.request").read_bytes())
                for n in (1, 100)
            )
            self.add_single(f"{peer}, {variant}", single)
            self.calls[HUNDRED][f"{peer}, {variant}"] = replace(hundred, in_flight=8)
        launch = json.loads((folder / "launch.json").read_text())
        self.launch(peer, **launch, first=self.calls[SINGLE][f"{peer}, batched"])

    def add_drift(self) -> None:
        off, active = self.gateway("adaptation.enabled = false"), self.gateway()
        for name, gateway in (("drift off", off), ("drift active", active)):
            heading = "Drift correction, "
            self.calls[heading + "calls/s"][name] = self.floors(gateway.address, 1)
            self.calls[heading + HUNDRED.lower()][name] = self.floors(gateway.address, 100)
        request = self.request(1000)
        report = pb.ReportOutcomesRequest(auction=request.auction)
        for impression, top in zip(request.impressions, self.sample["true_top_bid"], strict=True):
            sold, bid = top > 1, 0.6 * top
            report.outcomes.add(impression=impression, floor=0.6, sold=sold, price=sold * bid)
        Call(active.address, f"{SERVICE}/ReportOutcomes", report.SerializeToString()).once()
        assert self.floors(active.address, 100).once() != self.floors(off.address, 100).once()

    def add_openrtb(self) -> None:
        address = self.gateway().address
        request = pb.GetOpenRtbFloorsRequest(bid_request=json.dumps(BID_REQUEST), risk=0.3)
        call = Call(address, f"{SERVICE}/GetOpenRtbFloors", request.SerializeToString())
        same = self.request(0)
        same.impressions.extend(pb.GetOpenRtbFloorsResponse.FromString(call.once()).impressions)
        native = Call(address, f"{SERVICE}/GetFloors", same.SerializeToString())
        self.calls[OPENRTB] = {"GetFloors": native, "GetOpenRtbFloors": call}

    def add_bidders(self) -> None:
        log, models = self.folder / "bids.parquet", self.folder / "bidder-models"
        rows = ["--rows", str(self.training_rows), "--response", "varied", "--bids"]
        run_jobs(Auction.FIRST, ["simulate", *rows, "--out", log], ["train", log, "--out", models])
        with on_server_core():
            address = self.stack.enter_context(local_gateway(models)).address
        plain, request = self.floors(address, 1, Auction.FIRST), self.request(1, Auction.FIRST)
        request.ClearField("risk")
        plain = replace(plain, request=request.SerializeToString())
        request.impressions[0].bidders.extend(f"dsp{number}" for number in range(1, 13))
        named = replace(plain, request=request.SerializeToString())
        self.calls[BIDDERS] = {"no bidders named": plain, "twelve": named}

    def time_start(self) -> None:
        started = time.perf_counter()
        with ExitStack() as stack:
            with on_server_core():
                gateway = stack.enter_context(local_gateway(self.models))
            self.floors(gateway.address, 1).once()
            self.figures[START][OURS].append(time.perf_counter() - started)

    def measure(self, heading: str, name: str, seconds: float) -> float:
        call = self.calls[heading][name]
        if heading == LATENCY:
            rate = LATENCY_LOAD[name] * self.median(SINGLE, EMPTY)
            latencies = open_loop_latencies(call, rate, seconds)
            return 1000 * float(np.quantile(latencies, 0.99, method="higher"))
        return answers_a_second(call, seconds) * (100 if "of 100" in heading else 1)

    def median(self, heading: str, prefix: str) -> float:
        """That of the best of the lines that start so, or NaN if none was run."""
        lines = self.figures.get(heading, {}).items()
        medians = [statistics.median(values) for name, values in lines if name.startswith(prefix)]
        return max(medians, default=math.nan)

    def measure_overload(self, address: str, count: int, seconds: float) -> None:
        call = self.floors(address, count)
        capacity = answers_a_second(call, seconds)
        found = overload(call, OVERLOAD * capacity, seconds, DEADLINE_MS)
        for name, value in ({"capacity, calls/s": capacity} | found).items():
            self.figures[overload_heading(count)][name].append(value)

    def measure_cpu(self, gateway: LocalGateway, seconds: float) -> None:
        call = self.floors(gateway.address, 1)
        capacity = answers_a_second(call, seconds)
        schedule = Path(f"/proc/{gateway.events('model_loaded')[0]['pid']}/schedstat")
        lines = self.figures["CPU use below capacity, in single impressions, % of a core"]
        for share in CPU_LOADS:
            before = int(schedule.read_text().split()[0])
            overload(call, share * capacity, seconds, DEADLINE_MS)
            nanoseconds = int(schedule.read_text().split()[0]) - before
            lines[f"at {share:.0%} of capacity"].append(nanoseconds / 1e7 / seconds)

    def watch_memory(self, gateway: LocalGateway, calls: int, seconds: float) -> None:
        call, done = self.floors(gateway.address, 1), 0
        pids = (gateway.process.pid, gateway.events("model_loaded")[0]["pid"])
        for share in (0.1, 0.5, 1):
            while done < share * calls:
                done += round(answers_a_second(call, seconds) * seconds)
            statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
            kibibytes = sum(map(int, re.findall(r"VmRSS:\s+(\d+)", statuses)))
            heading = "Resident memory of the supervisor and one worker, MB"
            self.figures[heading][f"after {done:,} calls"].append(kibibytes * 1024 / 1e6)


def overload_heading(count: int) -> str:
    return f"{OVERLOAD} times capacity, in calls of {count} with a deadline of {DEADLINE_MS} ms"


def show_targets(median: Callable[[str, str], float]) -> None:
    """Each figure that has a target, if its lines were run."""
    empty, single = median(SINGLE, EMPTY), median(SINGLE, OURS)
    rows = [
        ("4 x 16 calls, times batched Triton", single / median(SINGLE, "triton, batched"), "3"),
        ("4 x 16 calls, times an empty grpcio call", single / empty, "7, and push for 10"),
        (
            "64 x 1 calls, times an empty grpcio call",
            median(CONNECTIONS, OURS) / median(CONNECTIONS, EMPTY),
            "4",
        ),
    ]
    for auction in Auction:
        name, rate = f"Calls of 100, {auction} price", median(HUNDRED, f"{OURS}, {auction}")
        rows.append((f"{name}, impressions an empty call", rate / empty, "40"))
        rows.append((f"{name}, times MLServer", rate / median(HUNDRED, "mlserver"), "5"))
    rows.append(("p99 at grpcio's full rate, ms", median(LATENCY, OURS), "under 1"))
    openrtb = median(OPENRTB, "GetOpenRtbFloors") / empty
    rows.append(("GetOpenRtbFloors, times an empty grpcio call", openrtb, "3"))
    for count in OVERLOAD_SIZES:
        name, line = f"Overload in calls of {count}", partial(median, overload_heading(count))
        served = line("answered in time, a second") / line("capacity")
        rows.append((f"{name}, share of capacity in time", served, "high"))
        rows.append((f"{name}, % of answers in time", line("answered in time, %"), "100"))
        rows.append((f"{name}, p99 of refusals, ms", line("refused, p99"), "at once"))
    print("\nTargets")
    for name, value, target in rows:
        if not math.isnan(value):
            print(f"  {name:58}{value:8.2f}   target: {target}")


def show(heading: str, figures: dict[str, list[float]]) -> None:
    """Each median with its range, and the first line's median as a multiple of it."""
    print(f"\n{heading}")
    first, *_ = (statistics.median(values) for values in figures.values())
    for name, values in figures.items():
        median = statistics.median(values)
        middle, low, high = (
            f"{value:,.{0 if value >= 1000 else 2}f}"
            for value in (median, min(values), max(values))
        )
        ratio = f"first / this = {first / median:.2f}" if median else "no answers"
        ratio = "" if "capacity" in heading else ratio
        print(f"  {name:32}{middle:>10}  {f'({low} to {high})':26}{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="where peers/install.sh put the peers")
    parser.add_argument("--against", nargs="*", choices=PEERS, help="by default, all installed")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seconds", type=float, default=1.2, help="of each run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--calls", type=int, default=1_000_000, help="for the memory row")
    parser.add_argument("--training-rows", type=int, default=100_000)
    parser.add_argument("--auction", type=Auction, default=Auction.FIRST)
    options = parser.parse_args()
    only, peers = set(options.only), options.against
    if peers is None:
        peers = PEERS if options.peers else PEERS[:2]
    if set(peers) & set(PEERS[2:]) and not options.peers:
        parser.error("MLServer and Triton need --peers")
    if "latency" in only and "empty" not in peers:
        parser.error("the latency row takes its rate from the empty server")
    # These are set against the empty server's rate of single calls.
    only |= {"single"} if only & {"latency", "hundred", "openrtb"} else set()

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(Path(folder), stack, options.training_rows, options.auction)
        for _ in range(options.repeats if "start" in only else 0):
            bench.time_start()
        for other in set(Auction) - {options.auction} if "hundred" in only else ():
            bench.train(other)
        gateway = bench.gateway()
        bench.add_floor_service(OURS, gateway.address)
        for peer in peers:
            if peer == "empty":
                bench.add_empty()
            elif peer == "grpcio":
                reference = bench.gateway('serve.transport = "grpcio"')
                bench.add_floor_service("transport = grpcio", reference.address)
            else:
                bench.add_peer(peer, options.peers.absolute())
        for row in sorted(only & {"bidders", "drift", "openrtb"}):
            getattr(bench, f"add_{row}")()
        runs = [
            (heading, name)
            for heading, calls in bench.calls.items()
            for name in calls
            if heading not in ROW_OF or ROW_OF[heading] in only
        ]
        for heading, name in runs:
            answers_a_second(bench.calls[heading][name], 0.2)
        for heading, name in runs * options.repeats:
            print(f"{heading}: {name}", file=sys.stderr)
            bench.figures[heading][name].append(bench.measure(heading, name, options.seconds))
        for count in OVERLOAD_SIZES * options.repeats if "overload" in only else ():
            bench.measure_overload(gateway.address, count, options.seconds)
        for _ in range(options.repeats if "cpu" in only else 0):
            bench.measure_cpu(gateway, options.seconds)
        if "memory" in only:
            bench.watch_memory(bench.gateway(), options.calls, options.seconds)
        for heading, figures in bench.figures.items():
            if heading != START or "start" in only:
                show(heading, figures)
        show_targets(bench.median)


if __name__ == "__main__":
    main()
