"""The gateway beside an empty grpcio call, MLServer and Triton: one core each, load on another.

It needs Linux, two cores and h2load. For MLServer and Triton, first run
`benchmarks/peers/install.sh FOLDER`, and pass `--peers FOLDER`. The traffic is simulated.
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np

from benchmarks.grpc_load import Call, answers_a_second, open_loop_latencies
from benchmarks.messages import add_impressions
from floorcast.auction import Auction
from floorcast.logs.reader import load_log
from floorcast.protos import floors_pb2 as pb
from floorcast.server.local import LocalGateway, local_gateway
from floorcast.settings import Settings

ROWS = ("single", "stream", "hundred", "latency", "drift", "openrtb", "start", "memory")
PEERS = ("empty", "mlserver", "triton")
SERVICE = "/floorcast.v1.FloorService"
INFER = "/inference.GRPCInferenceService/ModelInfer"
SCRIPTS = Path(__file__).with_name("peers")
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]

SINGLE, STREAM = "Single impressions, calls/s", "Single impressions on streams, a second"
HUNDRED, LATENCY = "Calls of 100, impressions/s", "p99 at half of full load, open loop, ms"
OPENRTB, START = "One bid request, calls/s", "From launch to the first answer, s"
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


class Bench:
    def __init__(self, folder: Path, stack: ExitStack, rows: int, auction: Auction) -> None:
        self.folder, self.stack, self.auction = folder, stack, auction
        self.log, self.models = folder / "log.csv", folder / "models"
        command = Path(sys.executable).with_name("floorcast")
        for job in (
            ["simulate", "--rows", str(rows), "--out", self.log],
            ["train", self.log, "--out", self.models],
        ):
            subprocess.run([command, *job, "--auction", auction], check=True, capture_output=True)
        self.sample = load_log([self.log], Settings()).head(1000)
        self.figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        # Each heading's calls, by server.
        self.calls: dict[str, dict[str, Call]] = defaultdict(dict)

    def request(self, count: int) -> pb.GetFloorsRequest:
        request = pb.GetFloorsRequest(id="r1", auction=self.auction.wire_number, risk=0.3)
        add_impressions(self.sample.head(count).drop("floor"), request.impressions.add)
        for impression in request.impressions:
            impression.current_floor = 0.5
        return request

    def floors(self, address: str, count: int) -> Call:
        return Call(address, f"{SERVICE}/GetFloors", self.request(count).SerializeToString())

    def gateway(self, settings: str = "") -> LocalGateway:
        config = self.folder / f"{time.monotonic_ns()}.toml"
        config.write_text(settings)
        with on_server_core():
            return self.stack.enter_context(local_gateway(self.models, config))

    def add_floor_service(self, name: str, address: str) -> None:
        single = self.calls[SINGLE][name] = self.calls[LATENCY][name] = self.floors(address, 1)
        path = f"{SERVICE}/StreamFloors"
        self.calls[STREAM][name] = replace(single, path=path, messages=1000, in_flight=4)
        self.calls[HUNDRED][name] = replace(self.floors(address, 100), in_flight=8)

    def worker_config(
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
        self.add_floor_service("empty grpcio", f"127.0.0.1:{port}")
        command = [sys.executable, str(SCRIPTS / "empty.py"), str(port)]
        self.worker_config("empty grpcio", command, {}, self.calls[SINGLE]["empty grpcio"])

    def add_peer(self, peer: str, environments: Path) -> None:
        folder, port = self.folder / peer, free_port()
        folder.mkdir()
        script = [environments / peer / "bin/python", SCRIPTS / f"prepare_{peer}.py"]
        subprocess.run([*script, folder, self.log, str(port), str(free_port())], check=True)
        for variant in ("plain", "batched"):
            for heading, count in ((SINGLE, 1), (HUNDRED, 100)):
                request = (folder / f"{variant}-{count}.request").read_bytes()
                self.calls[heading][f"{peer}, {variant}"] = Call(
                    f"127.0.0.1:{port}", INFER, request
                )
        worker_config = json.loads((folder / "launch.json").read_text())
        self.worker_config(peer, **worker_config, first=self.calls[SINGLE][f"{peer}, batched"])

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

    def time_start(self) -> None:
        started = time.perf_counter()
        with ExitStack() as stack:
            with on_server_core():
                gateway = stack.enter_context(local_gateway(self.models))
            self.floors(gateway.address, 1).once()
            self.figures[START]["floorcast"].append(time.perf_counter() - started)

    def measure(self, heading: str, name: str, seconds: float) -> float:
        call = self.calls[heading][name]
        if heading == LATENCY:
            half = statistics.median(self.figures[SINGLE][name]) / 2
            latencies = open_loop_latencies(call, half, seconds)
            return 1000 * float(np.quantile(latencies, 0.99, method="higher"))
        return answers_a_second(call, seconds) * (100 if "of 100" in heading else 1)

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
        print(f"  {name:24}{middle:>10}  {f'({low} to {high})':26}{ratio}")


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
        peers = PEERS if options.peers else ["empty"]
    if set(peers) - {"empty"} and not options.peers:
        parser.error("MLServer and Triton need --peers")
    row_of = {STREAM: "stream", HUNDRED: "hundred", LATENCY: "latency", SINGLE: "single"}
    only |= {"single"} if "latency" in only else set()

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(Path(folder), stack, options.training_rows, options.auction)
        for _ in range(options.repeats if "start" in only else 0):
            bench.time_start()
        gateway = bench.gateway()
        bench.add_floor_service("floorcast", gateway.address)
        for peer in peers:
            if peer == "empty":
                bench.add_empty()
            else:
                bench.add_peer(peer, options.peers.absolute())
        for row, add in {"drift": bench.add_drift, "openrtb": bench.add_openrtb}.items():
            if row in only:
                add()
        runs = [
            (heading, name)
            for heading, calls in bench.calls.items()
            for name in calls
            if heading not in row_of or row_of[heading] in only
        ]
        for heading, name in runs:
            answers_a_second(bench.calls[heading][name], 0.2)
        for heading, name in runs * options.repeats:
            bench.figures[heading][name].append(bench.measure(heading, name, options.seconds))
        if "memory" in only:
            bench.watch_memory(gateway, options.calls, options.seconds)
        for heading, figures in bench.figures.items():
            if heading != START or "start" in only:
                show(heading, figures)


if __name__ == "__main__":
    main()
