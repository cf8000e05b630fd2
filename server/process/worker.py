"""A worker process: one gRPC server on the gateway's port. It ends when its supervisor does."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NoReturn

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2_grpc

from floorcast.errors import FloorcastError
from floorcast.server.counters import WorkerCounters
from floorcast.server.process.messages import WorkerConfig, WorkerStatus
from floorcast.server.process.signals import next_on, put_stop_signals_on
from floorcast.server.reload.reloader import Reloader
from floorcast.server.service import SERVICE, FloorService
from floorcast.server.transports.health import Health
from floorcast.server.transports.reflection import Reflection
from floorcast.server.transports.threads import Threads
from floorcast.server.transports.tls import server_credentials
from floorcast.settings.serve import ServeSettings

# For calls other than streams. Each holds a thread from its first byte to its answer.
CALL_THREADS = 1024
# How long a floor may wait for the GIL while outcomes or a new model are being read.
SWITCH_SECONDS = 0.0005
ORPHAN_SECONDS = 1


class WorkerServer:
    def __init__(self, worker_config: WorkerConfig) -> None:
        serve = worker_config.settings.serve
        credentials = serve.tls and server_credentials(serve.tls)
        self.counters = WorkerCounters()
        self.reloader = Reloader(worker_config, self.counters)
        threads = Threads(CALL_THREADS + 2 * serve.max_streams)
        self._service = FloorService(self.reloader, self.counters, worker_config.state_dir, threads)
        self._health = Health()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        self._server = grpc.server(threads, options=_options(serve))  # type: ignore[arg-type]
        self._server.add_registered_method_handlers(SERVICE, self._service.handlers())
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(
            Reflection(SERVICE, self._service.streams), self._server
        )
        try:
            if credentials:
                self._server.add_secure_port(worker_config.address, credentials)
            else:
                self._server.add_insecure_port(worker_config.address)
        except RuntimeError:
            raise FloorcastError(f"cannot listen on {worker_config.address}") from None
        self._server.start()

    def status(self) -> WorkerStatus:
        gauges = self.reloader.gauges() | {("open_streams",): len(self._service.streams)}
        return WorkerStatus(self.counters.totals(), gauges, self.reloader.pricer.settings)

    def drain(self, delay: float, timeout: float) -> None:
        """Tell balancers to look elsewhere, serve on while they do, then finish what has begun."""
        self._health.enter_graceful_shutdown()
        time.sleep(delay)
        # Stopping pings each caller before it hangs up. A status that was sent before that ping has
        # been read by then, where a later one could be lost to a caller that is still sending.
        self._service.streams.close()
        stopped = self._server.stop(timeout)
        self._health.end_watches()
        stopped.wait(timeout)


def _options(serve: ServeSettings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 1),
        ("grpc.enable_channelz", 0),
        ("grpc.max_receive_message_length", serve.max_message_bytes),
        ("grpc.max_connection_age_ms", round(1000 * serve.max_connection_age_seconds)),
        # Pings find the streams of callers that have vanished. Callers may ping too.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ]


def _keep_reporting(gateway: WorkerServer, pipe: Connection, stops: SimpleQueue[int]) -> NoReturn:
    try:
        with suppress(EOFError, OSError):
            while True:
                pipe.send(gateway.status())
                if pipe.poll(1):
                    pipe.recv()
        stops.put(signal.SIGINT)
        time.sleep(ORPHAN_SECONDS)
    finally:
        os._exit(1)


def main(pipe: Connection) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A woken thread then waits its turn, where it would cut in only to block on the GIL.
    with suppress(OSError, AttributeError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        gateway = WorkerServer(pipe.recv())
    except EOFError:
        os._exit(1)
    except FloorcastError as error:
        pipe.send(error)
        os._exit(1)
    stops: SimpleQueue[int] = SimpleQueue()
    put_stop_signals_on(stops)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # A full collection would otherwise walk every imported module, for tens of ms.
    threading.Thread(target=gateway.reloader.keep_current, daemon=True).start()
    threading.Thread(target=_keep_reporting, args=(gateway, pipe, stops), daemon=True).start()
    patient = next_on(stops) == signal.SIGTERM
    serve = gateway.reloader.pricer.settings.serve
    gateway.drain(serve.drain_delay_seconds if patient else 0, serve.drain_timeout_seconds)
    os._exit(0)  # Threads may still be waiting on callers.


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
