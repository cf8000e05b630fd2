"""Keeps a worker's pricer in step with the models folder, the brake and the settings file."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.brake_runs import blind_auctions, last_brake_run
from floorcast.model_store.model import Model
from floorcast.model_store.pause import Paused, Site, auction_of
from floorcast.pricing.pricer import Pricer
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log, log_bug
from floorcast.server.process.messages import InForce, Series, WorkerConfig
from floorcast.server.reload.pause_watch import PauseWatch
from floorcast.server.reload.settings_file import SettingsFile
from floorcast.server.reload.version_loader import VersionLoader
from floorcast.server.shared_state import SharedDrift, shared_drift
from floorcast.settings import Settings

POLL_SECONDS = 0.5


class Reloader:
    """`pricer` is replaced whole, so a batch that reads it once sees one model and one policy."""

    def __init__(self, worker_config: WorkerConfig, counters: WorkerCounters) -> None:
        self._worker_config, self._counters = worker_config, counters
        self._settings, self._paused, versions = worker_config.in_force
        self._loaders = {
            auction: VersionLoader(worker_config.models, auction, versions.get(auction))
            for auction in Auction
        }
        self._pause_watch = PauseWatch(worker_config.models)
        self._models: dict[Auction, Model] = {}
        self.drifts: dict[Auction, SharedDrift] = {}
        self._refused = False
        # Until the brake has run, its age counts from this worker's start.
        self._brake_ran_at, self._brake_blind = time.time(), set[Auction]()
        # Held for a swap, and never while the models folder or the settings file is read.
        self._swapping = threading.Lock()
        self._tf_serving = None
        if self._settings.serve.tf_serving:
            from floorcast.server.tf_serving import TfServing

            self._tf_serving = TfServing(self._settings.serve, counters)
        self._swap(self._settings, self._models, self._paused)
        for auction in Auction:
            self._refresh_model(auction)
        self._refresh_pause()
        for auction in set(Auction) - self._models.keys():
            log("no_model", auction=auction, effect="fallback floors until one appears")

    def keep_current(self) -> None:
        """Watch each thing from a thread of its own, so that none waits behind a slow model."""
        refreshes = [
            self._refresh_pause,
            self._refresh_brake_run,
            *(partial(self._refresh_model, a) for a in Auction),
        ]
        if config := self._worker_config.config:
            file = SettingsFile(config, self._worker_config.options)
            refreshes.append(partial(self._refresh_settings, file))
        for refresh in refreshes:
            threading.Thread(target=_repeat, args=(refresh,), daemon=True).start()

    def in_force(self) -> InForce:
        versions = {auction: int(model.version) for auction, model in self._models.items()}
        return InForce(self._settings, self._paused, versions)

    def gauges(self) -> dict[Series, float]:
        now = time.time()
        gauges: dict[Series, float] = {("workers",): 1, ("settings_refused",): self._refused}
        gauges["brake_age_seconds",] = now - self._brake_ran_at
        for auction, loader in self._loaders.items():
            name, model, drift = auction.value, self._models.get(auction), self.drifts.get(auction)
            gauges["model_version", name] = int(model.version) if model else 0
            gauges["models_skipped", name] = loader.skipped
            gauges["paused", name] = auction in self._paused
            gauges["paused_sites", name] = sum(
                isinstance(each, Site) and each.auction is auction for each in self._paused
            )
            gauges["brake_blind", name] = auction in self._brake_blind
            if model:
                gauges["model_age_seconds", name] = now - model.manifest.trained_at.timestamp()
            if drift:
                gauges["drift_factor", name] = math.exp(drift.overall_shift(now))
                gauges["adaptation_paused", name] = drift.one_sided
                gauges |= {("outcomes_waiting", name, why): n for why, n in drift.waiting().items()}
        return gauges

    def _refresh_settings(self, file: SettingsFile) -> None:
        try:
            if (settings := file.poll(self._settings)) is None:
                return
            if settings != self._settings:
                with self._swapping:
                    self._swap(settings, self._models, self._paused)
                log("settings_applied", file=file.path)
            self._refused = False
        except FloorcastError as error:
            self._refused = True
            log("settings_refused", "error", cause=str(error))

    def _refresh_brake_run(self) -> None:
        self._brake_ran_at = last_brake_run(self._worker_config.models) or self._brake_ran_at
        self._brake_blind = blind_auctions(self._worker_config.models)

    def _refresh_pause(self) -> None:
        paused = self._pause_watch.poll(self._paused)
        # A rollback adds a version and then resumes. The losing model must not serve in between.
        paused |= {
            a for a in self._paused if self._loaders[auction_of(a)].is_behind(self._settings)
        }
        if changed := paused ^ self._paused:
            with self._swapping:
                self._swap(self._settings, self._models, paused)
            for each in changed:
                where = each._asdict() if isinstance(each, Site) else {"auction": each}
                log("paused" if each in paused else "resumed", "warning", **where)

    def _refresh_model(self, auction: Auction) -> None:
        self._loaders[auction].refresh(self._settings, self._install)

    def _install(self, model: Model) -> None:
        auction = model.manifest.auction
        if self._tf_serving:
            model = self._tf_serving.serving(model)
        with self._swapping:
            self._swap(self._settings, self._models | {auction: model}, self._paused)
        log("model_loaded", auction=auction, version=model.version)

    def _swap(
        self, settings: Settings, models: dict[Auction, Model], paused: frozenset[Paused]
    ) -> None:
        """Raises ModelError, and changes nothing, if a model's currency has no rate."""
        adaptation = settings.adaptation
        drifts = {
            auction: shared_drift(self._worker_config.state_dir, model, adaptation)
            for auction, model in models.items()
            if adaptation.enabled
        }
        self.pricer = Pricer(settings, models, paused, drifts, self._counters.pricing_counters)
        self._settings, self._models, self._paused, self.drifts = settings, models, paused, drifts


def _repeat(refresh: Callable[[], None]) -> NoReturn:
    while True:
        time.sleep(POLL_SECONDS)
        try:
            refresh()
        except Exception as error:
            log_bug(error)
