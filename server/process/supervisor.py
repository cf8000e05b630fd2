"""The parent process: it holds the port, keeps the workers alive and serves their metrics."""

import signal
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.versions import require_models_folder, versions
from floorcast.server.log import log
from floorcast.server.process.cpus import usable_cpus
from floorcast.server.process.messages import InForce, WorkerConfig, with_options
from floorcast.server.process.metrics import serving_metrics
from floorcast.server.process.pool import Event, WorkerPool
from floorcast.server.process.ports import join_address, listen, reserved_port
from floorcast.server.process.signals import next_on, put_stop_signals_on
from floorcast.server.process.state_folder import state_folder
from floorcast.settings import Settings, load_settings


def run_gateway(models: Path, config: Path | None, options: Mapping[str, object]) -> None:
    """Serve until SIGTERM or SIGINT. `options` outrank the [serve] section of `config`."""
    settings = with_options(load_settings(config), options)
    serve = settings.serve
    if models.exists():
        require_models_folder(models)
        _require_pinned_versions(models, settings)
    events: SimpleQueue[Event] = SimpleQueue()
    put_stop_signals_on(events)
    with (
        reserved_port(serve.host, serve.port) as (host, port),
        listen(host, serve.metrics_port) as metrics_socket,
        state_folder(models, settings) as state_dir,
    ):
        watched = config if config and config.is_file() else None  # A pipe can be read only once.
        worker_config = WorkerConfig(
            join_address(host, port), models, state_dir, watched, options, InForce(settings)
        )
        pool = WorkerPool(worker_config, serve.workers or usable_cpus(), events)
        with serving_metrics(metrics_socket, pool.measure, pool.is_ready):
            event = None
            try:
                if all((event := next_on(events)) is None for _ in pool.workers):
                    log(
                        "ready",
                        address=worker_config.address,
                        port=port,
                        metrics_port=metrics_socket.getsockname()[1],
                        workers=len(pool.workers),
                        tls=serve.tls is not None,
                        state_dir=state_dir,
                    )
                    event = next_on(events)
                if isinstance(event, FloorcastError):
                    raise event
                log("draining")
            finally:
                pool.stop(signal.SIGTERM if event == signal.SIGTERM else signal.SIGINT)
    log("stopped")


def _require_pinned_versions(models: Path, settings: Settings) -> None:
    """A mistyped pin would put a gateway with no model in the place of one that has a model."""
    for name, pinned in settings.pin.items():
        present = versions(models, Auction(name))
        if present and pinned not in present:
            cause = f"{models} has no version {pinned}; its newest is {present[0]}"
            raise FloorcastError(f"pin.{name}: {cause}")
