"""A worker process: one event loop on the gateway's port. It ends when its supervisor does."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import uvloop

from floorcast.errors import FloorcastError
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log_bug
from floorcast.server.process.messages import WorkerConfig, WorkerStatus
from floorcast.server.reload.reloader import Reloader
from floorcast.server.service import FloorService
from floorcast.server.transports import Transport
from floorcast.server.transports.direct import DirectTransport
from floorcast.server.transports.grpcio import GrpcioTransport

# How long the loop may wait for the GIL while outcomes or a new model are being read.
SWITCH_SECONDS = 0.0005
# A busy turn holds thousands of objects, none of them garbage, so collect less often than usual.
YOUNG_OBJECTS = 20_000
HEARTBEAT_SECONDS = 1
ORPHAN_SECONDS = 1
# A disk that hangs must not keep a worker from stopping.
LAST_WRITE_SECONDS = 1


class Worker:
    def __init__(self, worker_config: WorkerConfig) -> None:
        serve = worker_config.in_force.settings.serve
        self._loop, self._address = asyncio.get_running_loop(), worker_config.address
        self._counters = WorkerCounters()
        self._reloader = Reloader(worker_config, self._counters)
        self._service = FloorService(self._reloader, self._counters, worker_config.state_dir)
        kind = DirectTransport if serve.transport == "direct" else GrpcioTransport
        self._transport: Transport = kind(self._service, serve)
        self._stops: asyncio.Queue[signal.Signals] = asyncio.Queue()

    async def serve(self, pipe: Connection) -> None:
        await self._transport.start(self._address)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stops.put_nowait, number)
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # A full collection would otherwise walk every imported module, for tens of ms.
        gc.set_threshold(YOUNG_OBJECTS)
        self._reloader.keep_current()
        self._service.recorder.keep_in_step()
        threading.Thread(target=self._keep_reporting, args=(pipe,), daemon=True).start()
        await self._drain(patient=await self._stops.get() == signal.SIGTERM)

    async def _drain(self, patient: bool) -> None:
        """Tell balancers to look elsewhere, serve on while they do, then finish what has begun."""
        serve = self._reloader.pricer.settings.serve
        self._service.health.stop_serving()
        await asyncio.sleep(serve.drain_delay_seconds if patient else 0)
        self._service.end_streams()
        await self._transport.stop(serve.drain_timeout_seconds)
        with suppress(TimeoutError):
            await asyncio.wait_for(
                asyncio.to_thread(self._service.recorder.share_priced), LAST_WRITE_SECONDS
            )

    def _keep_reporting(self, pipe: Connection) -> NoReturn:
        """Each status waits for a turn of the batcher, so a worker that cannot answer is silent."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._wait_for_a_turn(pipe)
                    pipe.send(self._status())
                    if pipe.poll(HEARTBEAT_SECONDS):
                        pipe.recv()
            self._loop.call_soon_threadsafe(self._stops.put_nowait, signal.SIGINT)
            time.sleep(ORPHAN_SECONDS)
        finally:
            os._exit(1)

    def _wait_for_a_turn(self, pipe: Connection) -> None:
        turned = threading.Event()
        self._loop.call_soon_threadsafe(self._service.batcher.after_turn, turned.set)
        while not turned.wait(HEARTBEAT_SECONDS):
            if pipe.poll():
                pipe.recv()  # It raises if the supervisor has gone.

    def _status(self) -> WorkerStatus:
        reloader = self._reloader
        gauges = reloader.gauges() | {("open_streams",): len(self._service.streams)}
        return WorkerStatus(self._counters.totals(), gauges, reloader.in_force())


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if error and not isinstance(error, OSError):  # Callers come and go as they please.
        log_bug(error)


async def main(pipe: Connection) -> NoReturn:
    asyncio.get_running_loop().set_exception_handler(_log_loop_error)
    try:
        await Worker(pipe.recv()).serve(pipe)
    except EOFError:
        os._exit(1)
    except FloorcastError as error:
        pipe.send(error)
        os._exit(1)
    os._exit(0)  # Threads may still be waiting on a disk.


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    uvloop.run(main(Connection(int(sys.argv[1]))))
