"""Keeps a gateway's worker processes alive, and collects their statuses."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue

from floorcast.errors import FloorcastError
from floorcast.server.log import log
from floorcast.server.process.messages import Series, WorkerConfig, WorkerStatus

# A worker reports every second. One that falls silent is soon unready, and later is replaced.
UNREADY_SECONDS, SILENCE_SECONDS = 5, 15
# How long after the end of its drain a worker is killed.
EXIT_SECONDS = 2
START_SECONDS = 300
RETRY_SECONDS = 1
STATUS_SECONDS = 1

# A signal's number, None from a worker that has started, or why one could not.
Event = int | FloorcastError | None


class WorkerPool:
    """The workers of one gateway."""

    def __init__(self, worker_config: WorkerConfig, size: int, events: SimpleQueue[Event]) -> None:
        self.stopping = threading.Event()
        # Guards every worker's process, pipe and status.
        self.changed = threading.Condition()
        # What dead workers had counted, so that no counter ever falls.
        self.retired: Counter[Series] = Counter({("worker_restarts",): 0})
        self.workers = [WorkerSlot(self, worker_config, events) for _ in range(size)]

    def is_ready(self) -> bool:
        recently = time.monotonic() - UNREADY_SECONDS
        serving = (worker.status and worker.heard_at > recently for worker in self.workers)
        return not self.stopping.is_set() and any(serving)

    def measure(self) -> tuple[Mapping[Series, float], list[Mapping[Series, float]]]:
        """Counters summed over all workers, and the gauges of each one that is alive."""
        with self.changed:
            stale = {worker: worker.ask() for worker in self.workers if worker.status}
            self.changed.wait_for(
                lambda: all(worker.status is not old for worker, old in stale.items()),
                STATUS_SECONDS,
            )
            statuses = [worker.status for worker in self.workers if worker.status]
            counters = self.retired.copy()
        for status in statuses:
            counters.update(status.counters)
        return counters, [status.gauges for status in statuses]

    def stop(self, number: signal.Signals) -> None:
        with self.changed:
            self.stopping.set()
            for worker in self.workers:
                if worker.process:
                    worker.process.send_signal(number)
        signalled = time.monotonic()
        for worker in self.workers:
            worker.join(signalled)


class WorkerSlot:
    """One place in the pool, and the thread that keeps a process in it."""

    def __init__(
        self, pool: WorkerPool, worker_config: WorkerConfig, events: SimpleQueue[Event]
    ) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.status: WorkerStatus | None = None
        self.heard_at = 0.0
        self._pool, self._worker_config, self._events = pool, worker_config, events
        self._has_served = self._asked = False
        self.thread = threading.Thread(target=self._keep_filled, daemon=True)
        self.thread.start()

    def ask(self) -> WorkerStatus | None:
        """Ask for a new status, and return the old one."""
        if not self._asked:  # Else a stuck worker's pipe would fill.
            self._asked = True
            with suppress(OSError):
                self._pipe.send(None)
        return self.status

    def join(self, signalled: float) -> None:
        """Wait for a worker that was told to stop, and kill it if it outlasts its drain."""
        serve = (self.status or self._worker_config).in_force.settings.serve
        allowed = serve.drain_delay_seconds + serve.drain_timeout_seconds + EXIT_SECONDS
        self.thread.join(max(0, signalled + allowed - time.monotonic()))
        if self.process:
            self.process.kill()
        self.thread.join()

    def _keep_filled(self) -> None:
        pool = self._pool
        while not pool.stopping.is_set():
            fault = self._run_process()
            with pool.changed:
                last, self.status = self.status, None
                pool.retired.update(last.counters if last else {})
                pool.changed.notify_all()
                if pool.stopping.is_set():
                    return
                pool.retired["worker_restarts",] += 1
            if not self._has_served:
                self._events.put(fault)
                return
            log("worker_replaced", "error", cause=str(fault))
            if last:
                self._worker_config = replace(self._worker_config, in_force=last.in_force)
            else:
                pool.stopping.wait(RETRY_SECONDS)

    def _run_process(self) -> FloorcastError:
        """Run a process to its end, and say why it ended."""
        pipe, theirs = Pipe()
        with pipe:
            try:
                with theirs, self._pool.changed:
                    if self._pool.stopping.is_set():
                        return FloorcastError("the gateway is stopping")
                    process = self.process = _spawn(theirs)
                    self._pipe = pipe
            except OSError as error:
                return FloorcastError(f"cannot start a worker: {error.strerror}")
            fault = None
            with suppress(EOFError, OSError):
                fault = self._listen(pipe)
                process.kill()
            code = process.wait()
            with self._pool.changed:
                pipe.close()
        return fault or FloorcastError(f"worker {process.pid} ended with status {code}")

    def _listen(self, pipe: Connection) -> FloorcastError:
        pipe.send(self._worker_config)
        while pipe.poll(SILENCE_SECONDS if self.status else START_SECONDS):
            message = pipe.recv()
            if isinstance(message, FloorcastError):
                return message
            with self._pool.changed:
                self.status, self.heard_at, self._asked = message, time.monotonic(), False
                self._pool.changed.notify_all()
            if not self._has_served:
                self._has_served = True
                self._events.put(None)
        return FloorcastError("a worker stopped responding")


def _spawn(pipe: Connection) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "floorcast.server.process.worker", str(pipe.fileno())],
        pass_fds=[pipe.fileno()],
        env={"OPENBLAS_NUM_THREADS": "1", "GRPC_VERBOSITY": "NONE", **os.environ},
        # Ctrl-C then reaches only the supervisor, which passes it on.
        process_group=0,
    )
