"""Runs `floorcast serve` on a free port of this machine, for demos, benchmarks and tests."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from floorcast.errors import FloorcastError

STOP_SECONDS = 30


class LocalGateway:
    """A gateway that is ready for calls. `options` go to `floorcast serve`."""

    def __init__(self, models: Path, state_home: Path, options: Sequence[object]) -> None:
        command = [sys.executable, "-P", "-c", "from floorcast.cli.main import main; main()"]
        self.process = subprocess.Popen(
            [*command, "serve", *map(str, ["--models", models, "--port", 0, *options])],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"XDG_STATE_HOME": str(state_home)},
        )
        self.log: list[str] = []
        self._settled = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            self._settled.wait()
            if not self.events("ready"):
                raise FloorcastError(f"the gateway did not start: {''.join(self.log).strip()}")
        except BaseException:
            self.stop()
            raise
        (ready,) = self.events("ready")
        self.address: str = ready["address"]
        self.metrics_url = f"http://{self.address.rpartition(':')[0]}:{ready['metrics_port']}"

    def events(self, name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log if f'"event": "{name}"' in line]

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(STOP_SECONDS)
        finally:
            self.process.kill()
        self._reader.join(STOP_SECONDS)

    def _read_log(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)
                if '"event": "ready"' in line:
                    self._settled.set()
        self._settled.set()


@contextmanager
def local_gateway(
    models: Path, config: Path | None = None, workers: int = 1
) -> Iterator[LocalGateway]:
    """A gateway with no memory of earlier ones. Call it at its `address`."""
    options = ["--workers", workers, *(["--config", config] if config else [])]
    with tempfile.TemporaryDirectory("-floorcast") as state_home:
        gateway = LocalGateway(models, Path(state_home), options)
        try:
            yield gateway
        finally:
            gateway.stop()
