"""Keeps a worker's pricer in step with the models folder, the brake and the settings file."""

import math
import time
from dataclasses import replace
from typing import NoReturn

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.model import Model
from floorcast.model_store.pause import paused_auctions
from floorcast.pricing._drift import Drift
from floorcast.pricing.pricer import Pricer
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log, log_bug
from floorcast.server.process.messages import Series, WorkerConfig, with_options
from floorcast.server.reload.version_loader import VersionLoader
from floorcast.server.shared_state import shared_drift
from floorcast.settings import Settings, load_settings
from floorcast.settings.serve import FIXED_AT_START

POLL_SECONDS = 0.5


class Reloader:
    """`pricer` is replaced whole, so a call that reads it once sees one model and one policy."""

    def __init__(self, worker_config: WorkerConfig, counters: WorkerCounters) -> None:
        self._worker_config, self._counters = worker_config, counters
        self._settings = worker_config.settings
        self._loaders = {
            auction: VersionLoader(worker_config.models, auction) for auction in Auction
        }
        self._models: dict[Auction, Model] = {}
        self._paused: frozenset[Auction] = frozenset()
        self._drifts: dict[Auction, Drift] = {}
        self._file_text: bytes | None = None
        self._file_is_new = True
        self._refused = False
        self._tf_serving = None
        if worker_config.settings.serve.tf_serving:
            from floorcast.server.tf_serving import TfServing

            self._tf_serving = TfServing(worker_config.settings.serve, counters)
        self.pricer = Pricer(self._settings, {}, pricing_counters=counters.pricing_counters)
        self._refresh_models()
        for auction in set(Auction) - self._models.keys():
            log("no_model", auction=auction, effect="fallback floors until one appears")

    def keep_current(self) -> NoReturn:
        while True:
            time.sleep(POLL_SECONDS)
            for refresh in (self._refresh_settings, self._refresh_models):
                try:
                    refresh()
                except Exception as error:
                    log_bug(error)

    def gauges(self) -> dict[Series, float]:
        now = time.time()
        gauges: dict[Series, float] = {("workers",): 1, ("settings_refused",): self._refused}
        for auction, loader in self._loaders.items():
            name, model, drift = auction.value, self._models.get(auction), self._drifts.get(auction)
            gauges["model_version", name] = int(model.version) if model else 0
            gauges["models_skipped", name] = loader.skipped
            gauges["paused", name] = auction in self._paused
            if model:
                gauges["model_age_seconds", name] = now - model.manifest.trained_at.timestamp()
            if drift:
                gauges["drift_factor", name] = math.exp(drift.overall_shift(now))
                gauges["adaptation_paused", name] = drift.one_sided
        return gauges

    def _refresh_settings(self) -> None:
        config = self._worker_config.config
        if config is None:
            return
        # By content and by name, since Kubernetes updates a file by swapping a symlink above it.
        previous = self._file_text
        try:
            self._file_text = config.read_bytes()
        except OSError:
            self._file_text = None
        # Wait until it holds still: a half-written file may be valid, and lack its guardrails.
        was_new, self._file_is_new = self._file_is_new, self._file_text != previous
        if self._file_is_new or not was_new:
            return
        try:
            settings = self._without_restart(load_settings(config))
            Pricer(settings, self._models)
        except FloorcastError as error:
            self._refused = True
            log("settings_refused", "error", cause=str(error))
            return
        self._refused = False
        if settings != self._settings:
            self._settings = settings
            self._swap(self._models, self._paused)
            log("settings_applied", file=config)

    def _without_restart(self, settings: Settings) -> Settings:
        settings = with_options(settings, self._worker_config.options)
        fixed = {key: getattr(self._settings.serve, key) for key in FIXED_AT_START}
        if changed := [key for key in fixed if getattr(settings.serve, key) != fixed[key]]:
            log("restart_needed", "warning", keys=[f"serve.{key}" for key in changed])
        return with_options(settings, fixed)

    def _refresh_models(self) -> None:
        for loader in self._loaders.values():
            loader.refresh(self._settings, self._prepare)
        models = {
            auction: loader.model for auction, loader in self._loaders.items() if loader.model
        }
        new = [auction for auction in models if models[auction] is not self._models.get(auction)]
        paused = paused_auctions(self._worker_config.models)
        braked = paused ^ self._paused
        if new or braked:
            self._swap(models, paused)
        for auction in new:
            log("model_loaded", auction=auction, version=models[auction].version)
        for auction in braked:
            log("paused" if auction in paused else "resumed", "warning", auction=auction)

    def _prepare(self, model: Model) -> Model:
        Pricer(self._settings, {model.manifest.auction: model})  # Its currency may have no rate.
        return replace(model, engine=self._tf_serving.engine(model)) if self._tf_serving else model

    def _swap(self, models: dict[Auction, Model], paused: frozenset[Auction]) -> None:
        adaptation = self._settings.adaptation
        drifts = {
            auction: shared_drift(self._worker_config.state_dir, model, adaptation)
            for auction, model in models.items()
            if adaptation.enabled
        }
        self.pricer = Pricer(
            self._settings, models, paused, drifts, self._counters.pricing_counters
        )
        self._models, self._paused, self._drifts = models, paused, drifts
