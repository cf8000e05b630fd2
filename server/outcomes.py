"""ReportOutcomes: check a batch, drop retries, log the rest and learn from it."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from floorcast.auctions.kind import Auction
from floorcast.errors import RequestError
from floorcast.features._hasher import Impressions
from floorcast.features._request import MAX_PRICE, read_request
from floorcast.pricing.engine import TimeRemaining
from floorcast.pricing.evidence import Outcomes
from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import (
    GetFloorsRequest,
    Outcome,
    ReportOutcomesRequest,
    ReportOutcomesResponse,
)
from floorcast.server.admission import OverloadError
from floorcast.server.counts import Counts
from floorcast.server.live import Live
from floorcast.server.log import log
from floorcast.server.outcome_log import (
    OUTCOME_NUMBERS,
    OUTCOME_TEXTS,
    OutcomeLog,
    StorageError,
    log_line,
)
from floorcast.server.state import Heard, locked, outcome_key
from floorcast.settings import Settings

AUCTIONS = {auction.wire_number: auction for auction in Auction}
# With more than this under way, the disk is not keeping up.
MAX_REPORTS_AT_ONCE = 64
# Learning holds the GIL, so floors get a turn after this many outcomes.
LEARNED_AT_ONCE = 128
LATEST_TIMESTAMP = datetime(2100, 1, 1, tzinfo=UTC).timestamp()


class OutcomeDesk:
    def __init__(self, live: Live, counts: Counts, state_dir: Path) -> None:
        self._live, self._counts, self._state_dir = live, counts, state_dir
        self._room = threading.Semaphore(MAX_REPORTS_AT_ONCE)
        self._turn = threading.Lock()
        self._log = OutcomeLog()
        self._failing = False

    @cached_property
    def _heard(self) -> Heard:
        return Heard(self._state_dir)

    def take(self, message: bytes, _: TimeRemaining) -> bytes:
        if not self._room.acquire(blocking=False):
            raise OverloadError("too many reports are under way")
        try:
            # One at a time, so that reports never crowd floors out of the GIL.
            with self._turn:
                return self._take(ReportOutcomesRequest.FromString(message))
        finally:
            self._room.release()

    def _take(self, request: ReportOutcomesRequest) -> bytes:
        pricer = self._live.pricer
        auction, currency = _check(request, pricer.settings)
        try:
            accepted = self._keep(pricer, auction, currency, request.outcomes)
        except OSError as error:
            if not self._failing:
                log("outcomes_not_stored", "error", cause=str(error))
            self._failing = True
            raise StorageError(f"the outcomes cannot be stored: {error.strerror}") from None
        self._failing = False
        duplicates = len(request.outcomes) - accepted
        self._counts.add("outcomes", auction.value, "accepted", count=accepted)
        self._counts.add("outcomes", auction.value, "duplicate", count=duplicates)
        return ReportOutcomesResponse(accepted=accepted, duplicates=duplicates).SerializeToString()

    def _keep(
        self, pricer: Pricer, auction: Auction, currency: str, outcomes: Sequence[Outcome]
    ) -> int:
        """Log and learn the outcomes that no worker has heard, and count them."""
        now, log_dir = datetime.now(UTC), pricer.settings.serve.log_dir
        keys = [outcome_key(auction, each.request_id, each.impression.id) for each in outcomes]
        lines = [log_line(each, auction, currency, now) for each in outcomes] if log_dir else []
        self._state_dir.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self._state_dir / "outcomes.lock"):
            rows, new_keys = [], set()
            for row, key in enumerate(keys):
                if key is None:
                    rows.append(row)
                elif key not in new_keys and key not in self._heard:
                    rows.append(row)
                    new_keys.add(key)
            # A crash between these two steps logs a retry twice, which readers of the log undo.
            # In the other order, it would lose the outcome.
            if log_dir and rows:
                self._log.append(log_dir, b"".join(lines[row] for row in rows), now)
            self._heard.add(new_keys)
            if pricer.settings.adaptation.enabled and pricer.desks[auction].model:
                for start in range(0, len(rows), LEARNED_AT_ONCE):
                    part = [outcomes[row] for row in rows[start : start + LEARNED_AT_ONCE]]
                    impressions = _impressions(part, pricer.settings)
                    pricer.learn(auction, impressions, _columns(part), currency)
        return len(rows)


def _check(request: ReportOutcomesRequest, settings: Settings) -> tuple[Auction, str]:
    """The batch's auction and currency. Raises RequestError if any of it is invalid."""
    count, serve = len(request.outcomes), settings.serve
    currency = request.currency.strip().upper() or settings.currency
    if request.auction not in AUCTIONS:
        raise RequestError("auction: must be AUCTION_FIRST_PRICE or AUCTION_SECOND_PRICE")
    if currency not in settings.all_rates():
        raise RequestError(f"currency: {currency[:16]!r} has no rate under [rates] in the settings")
    if count > serve.max_outcomes:
        raise RequestError(f"outcomes: {count} is more than the limit of {serve.max_outcomes}")
    for row, outcome in enumerate(request.outcomes):
        if fault := _fault_in(outcome, serve.max_field_bytes):
            raise RequestError(f"outcomes[{row}].{fault}")
    try:
        _impressions(request.outcomes, settings)
    except RequestError as error:
        place = str(error).replace("impressions[", "outcomes[", 1).replace("].", "].impression.", 1)
        raise RequestError(place) from None
    return AUCTIONS[request.auction], currency


def _fault_in(outcome: Outcome, max_field_bytes: int) -> str | None:
    for field, value in outcome.ListFields():
        if field.name in OUTCOME_NUMBERS:
            highest = 1 if field.name == "floor_probability" else MAX_PRICE
            if not 0 <= value <= highest:
                return f"{field.name}: must be from 0 to {highest:g}, not {value}"
        elif field.name in OUTCOME_TEXTS and len(value.encode()) > max_field_bytes:
            return f"{field.name}: is longer than the limit of {max_field_bytes} bytes"
    if not outcome.HasField("floor"):
        return "floor: is required; send 0 if there was none"
    if outcome.sold and not outcome.HasField("price"):
        return "price: is required, since the impression sold"
    if not outcome.sold and outcome.price:
        return "price: must be absent, since the impression did not sell"
    timestamp = outcome.impression.context.timestamp
    if not (0 <= timestamp.seconds < LATEST_TIMESTAMP and 0 <= timestamp.nanos < 1e9):
        return "impression.context.timestamp: must be a time from 1970 to 2099"
    return None


def _impressions(outcomes: Sequence[Outcome], settings: Settings) -> Impressions:
    """Checked and hashed by the code that priced them. The auction makes no difference to that."""
    request = GetFloorsRequest(
        auction="AUCTION_FIRST_PRICE", impressions=[outcome.impression for outcome in outcomes]
    )
    limit = settings.serve.max_field_bytes
    return read_request(request.SerializeToString(), len(outcomes), limit).impressions


def _columns(outcomes: Sequence[Outcome]) -> Outcomes:
    floor, price, soft_floor, top_bid = (
        np.array([getattr(each, name) if each.HasField(name) else np.nan for each in outcomes])
        for name in ("floor", "price", "soft_floor", "top_bid")
    )
    return Outcomes(floor, np.array([each.sold for each in outcomes]), price, soft_floor, top_bid)
