"""ReportOutcomes: check a batch, drop retries, log the rest and learn from it."""

import math
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import numpy as np

from floorcast.arrays import Indices
from floorcast.auction import Auction, Outcomes
from floorcast.errors import no_rate
from floorcast.pricing.pricer import Pricer
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.protos.floors_pb2 import ReportOutcomesResponse
from floorcast.server.counters import WorkerCounters
from floorcast.server.log import log, log_bug
from floorcast.server.outcomes.outcome_log import OutcomeLog, StorageError, line_opening
from floorcast.server.outcomes.priced_log import PricedLog
from floorcast.server.outcomes.seen import SeenOutcomes
from floorcast.server.reload.reloader import Reloader
from floorcast.server.shared_state import turn_at

AUCTIONS = {auction.wire_number: auction for auction in Auction}
# How often a worker looks for what the others have learned, and tells what it has priced.
REFRESH_SECONDS, SHARE_SECONDS = 0.05, 0.5
# A caller that leaves the centre out does so in every batch, and the log need not say it as often.
REMINDER_SECONDS = 3600
CENTRE_ADVICE = (
    "Training cannot use these explored floors. Generate the caller's client from the current "
    "floors.proto, and copy explore_centre from each Floor to its Outcome, and from each "
    "BidderFloor to its Bid."
)


class OutcomeRecorder:
    def __init__(self, reloader: Reloader, counters: WorkerCounters, state_dir: Path) -> None:
        self._reloader, self._counters, self._state_dir = reloader, counters, state_dir
        self._turn, self._sharing = threading.Lock(), threading.Lock()
        self._log, self._seen = OutcomeLog(), SeenOutcomes(state_dir)
        self._priced = {auction: each.priced for auction, each in counters.pricing_counters.items()}
        self._priced_log = PricedLog(self._priced)
        self._priced_noted = dict.fromkeys(Auction, 0)
        self._failing = False
        self._next_reminder = -math.inf

    def take(self, message: bytes) -> bytes:
        with self._turn:
            return self._take(message)

    def keep_in_step(self) -> None:
        threading.Thread(target=self._refresh_and_share, daemon=True).start()

    def share_priced(self) -> None:
        """Tell the other workers and the log what has been priced. Call it before stopping."""
        with self._sharing:
            self._priced_log.write(self._reloader.pricer.settings.serve.log_dir, datetime.now(UTC))
        with self._turn:
            self._note_priced()
            for drift in self._reloader.drifts.values():
                drift.share()

    def _refresh_and_share(self) -> NoReturn:
        while True:
            try:
                for _ in range(round(SHARE_SECONDS / REFRESH_SECONDS)):
                    time.sleep(REFRESH_SECONDS)
                    with self._turn:
                        for drift in self._reloader.drifts.values():
                            drift.refresh()
                self.share_priced()
            except Exception as error:
                log_bug(error)

    def _count_ignored(self, auction: Auction) -> None:
        if drift := self._reloader.drifts.get(auction):
            for reason, count in drift.ignored.items():
                self._counters.add("outcomes_ignored", auction.value, reason, count=count)
            drift.ignored.clear()

    def _count_missing_centres(self, auction: Auction, count: int) -> None:
        self._counters.add("outcomes_without_centre", auction.value, count=count)
        if count and (now := time.monotonic()) >= self._next_reminder:
            self._next_reminder = now + REMINDER_SECONDS
            log("outcomes_without_centre", "warning", auction=auction.value, advice=CENTRE_ADVICE)

    def _note_priced(self) -> None:
        for auction, priced in self._priced.items():
            total, drift = priced.total, self._reloader.drifts.get(auction)
            if drift and total > self._priced_noted[auction]:
                drift.note_priced(total - self._priced_noted[auction], priced.latest)
            self._priced_noted[auction] = total

    def _take(self, message: bytes) -> bytes:
        pricer = self._reloader.pricer
        settings = pricer.settings
        batch = OutcomeBatch(message, settings.serve.max_outcomes, settings.serve.max_field_bytes)
        auction = AUCTIONS[batch.auction]
        currency = batch.currency.strip().upper() or settings.currency
        if currency not in settings.all_rates():
            raise no_rate(currency)
        with turn_at(self._state_dir / "outcomes.lock"):
            rows = self._seen.new_rows(batch, auction)
            replaced = self._seen.replaced(batch, rows)
            # A crash between these two steps logs a retry twice, which readers of the log undo.
            # In the other order, it would lose the outcome.
            self._store(pricer, auction, currency, batch, rows)
            self._seen.add(batch, rows)
        if len(rows) and settings.adaptation.enabled and pricer.by_auction[auction].model:
            self._note_priced()
            if replaced and (drift := self._reloader.drifts.get(auction)):
                drift.note_replaced(replaced)
            # What sold at several floors says nothing of the curves of a single one.
            single = np.where(batch.by_bidder, np.nan, batch.numbers["floor"])
            columns = batch.numbers | {"sold": batch.sold, "floor": single}
            outcomes = Outcomes._make(columns[name][rows] for name in Outcomes._fields)
            pricer.learn(
                auction,
                batch.impressions if len(rows) == len(batch.sold) else batch.impressions[rows],
                outcomes,
                currency,
            )
            self._count_ignored(auction)
        self._count_missing_centres(auction, int(batch.lacks_centre[rows].sum()))
        accepted, duplicates = len(rows), len(batch.impressions) - len(rows)
        self._counters.add("outcomes", auction.value, "accepted", count=accepted)
        self._counters.add("outcomes", auction.value, "duplicate", count=duplicates)
        return ReportOutcomesResponse(accepted=accepted, duplicates=duplicates).SerializeToString()

    def _store(
        self, pricer: Pricer, auction: Auction, currency: str, batch: OutcomeBatch, rows: Indices
    ) -> None:
        log_dir, now = pricer.settings.serve.log_dir, datetime.now(UTC)
        if not (log_dir and len(rows)):
            return
        lines = batch.lines(rows, line_opening(auction, currency, pricer.settings), now.timestamp())
        try:
            self._log.append(log_dir, lines, now)
        except OSError as error:
            if not self._failing:
                log("outcomes_not_stored", "error", cause=str(error))
            self._failing = True
            raise StorageError(f"the outcomes cannot be stored: {error.strerror}") from None
        self._failing = False
