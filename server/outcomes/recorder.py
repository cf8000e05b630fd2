"""ReportOutcomes: check a batch, drop retries, log the rest and learn from it."""

import threading
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from floorcast.auction import Auction, Outcomes
from floorcast.errors import no_rate
from floorcast.features._hasher import Impressions
from floorcast.locks import file_lock
from floorcast.model_store.engine import TimeRemaining
from floorcast.pricing.pricer import Pricer
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.protos.floors_pb2 import ReportOutcomesResponse
from floorcast.server.admission import OverloadError
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log
from floorcast.server.outcomes.outcome_log import OutcomeLog, StorageError, log_line
from floorcast.server.outcomes.seen import SeenOutcomes, outcome_key
from floorcast.server.reload.reloader import Reloader

AUCTIONS = {auction.wire_number: auction for auction in Auction}
# With more than this under way, the disk is not keeping up.
MAX_REPORTS_AT_ONCE = 64
# Learning holds the GIL, so floors get a turn after this many outcomes.
LEARNED_AT_ONCE = 128

Rows = list[dict[str, Any]]


class OutcomeRecorder:
    def __init__(self, reloader: Reloader, counters: WorkerCounters, state_dir: Path) -> None:
        self._reloader, self._counters, self._state_dir = reloader, counters, state_dir
        self._room = threading.Semaphore(MAX_REPORTS_AT_ONCE)
        self._turn = threading.Lock()
        self._log = OutcomeLog()
        self._failing = False

    @cached_property
    def _seen(self) -> SeenOutcomes:
        return SeenOutcomes(self._state_dir)

    def take(self, message: bytes, _: TimeRemaining) -> bytes:
        if not self._room.acquire(blocking=False):
            raise OverloadError("too many reports are under way")
        try:
            # One at a time, so that reports never crowd floors out of the GIL.
            with self._turn:
                return self._take(message)
        finally:
            self._room.release()

    def _take(self, message: bytes) -> bytes:
        pricer = self._reloader.pricer
        settings = pricer.settings
        batch = OutcomeBatch(message, settings.serve.max_outcomes, settings.serve.max_field_bytes)
        auction = AUCTIONS[batch.auction]
        currency = batch.currency.strip().upper() or settings.currency
        if currency not in settings.all_rates():
            raise no_rate(currency)
        outcomes = [each for each in batch]  # noqa: C416, since `list` would hold the GIL
        try:
            accepted = self._keep(pricer, auction, currency, outcomes, batch.impressions)
        except OSError as error:
            if not self._failing:
                log("outcomes_not_stored", "error", cause=str(error))
            self._failing = True
            raise StorageError(f"the outcomes cannot be stored: {error.strerror}") from None
        self._failing = False
        duplicates = len(outcomes) - accepted
        self._counters.add("outcomes", auction.value, "accepted", count=accepted)
        self._counters.add("outcomes", auction.value, "duplicate", count=duplicates)
        return ReportOutcomesResponse(accepted=accepted, duplicates=duplicates).SerializeToString()

    def _keep(
        self,
        pricer: Pricer,
        auction: Auction,
        currency: str,
        outcomes: Rows,
        impressions: Impressions,
    ) -> int:
        """Log and learn the outcomes that no worker has seen, and count them."""
        now, log_dir = datetime.now(UTC), pricer.settings.serve.log_dir
        keys = [
            outcome_key(auction, each.get("request_id", ""), each.get("impression_id", ""))
            for each in outcomes
        ]
        if log_dir:
            _add_explore_centres(pricer, auction, currency, outcomes, impressions)
        lines = [log_line(each, auction, currency, now) for each in outcomes] if log_dir else []
        self._state_dir.mkdir(0o700, parents=True, exist_ok=True)
        with file_lock(self._state_dir / "outcomes.lock"):
            rows, new_keys = [], set()
            for row, key in enumerate(keys):
                if key is None:
                    rows.append(row)
                elif key not in new_keys and key not in self._seen:
                    rows.append(row)
                    new_keys.add(key)
            # A crash between these two steps logs a retry twice, which readers of the log undo.
            # In the other order, it would lose the outcome.
            if log_dir and rows:
                self._log.append(log_dir, b"".join(lines[row] for row in rows), now)
            self._seen.add(new_keys)
            if pricer.settings.adaptation.enabled and pricer.by_auction[auction].model:
                for start in range(0, len(rows), LEARNED_AT_ONCE):
                    part = rows[start : start + LEARNED_AT_ONCE]
                    shown = _columns([outcomes[row] for row in part])
                    pricer.learn(auction, impressions[part], shown, currency)
        return len(rows)


def _add_explore_centres(
    pricer: Pricer, auction: Auction, currency: str, outcomes: Rows, impressions: Impressions
) -> None:
    rows = [row for row, each in enumerate(outcomes) if each.get("arm") == "explore"]
    floors, chances = (
        [outcomes[row].get(name, 0) for row in rows] for name in ("floor", "floor_probability")
    )
    centres = pricer.by_auction[auction].explore_centres(
        impressions[rows], floors, chances, currency
    )
    for row, centre in zip(rows, centres.tolist(), strict=True):
        if not np.isnan(centre):
            outcomes[row]["explore_centre"] = round(centre, 6)


def _columns(outcomes: Rows) -> Outcomes:
    floor, *prices = (
        np.array([each.get(name, np.nan) for each in outcomes])
        for name in ("floor", "price", "soft_floor", "top_bid")
    )
    return Outcomes(floor, np.array([each["sold"] for each in outcomes]), *prices)
