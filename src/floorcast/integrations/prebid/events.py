"""Turns Prebid.js `auctionEnd` events into a log of header auctions, one row for each ad unit."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from floorcast.auction import HIGHEST_PRICE
from floorcast.errors import FloorcastError
from floorcast.features.fields import TEXT_FIELDS
from floorcast.integrations.imported import Imported
from floorcast.integrations.openrtb.bid_request import (
    MEDIA_TYPES,
    POSITIONS,
    Json,
    part,
    parts,
    pixels,
    read_page,
    read_user,
    text,
)
from floorcast.integrations.prebid.floors_file import VERSION_PATTERN, with_explore_centres
from floorcast.integrations.spellings import largest_size
from floorcast.logs.formats.files import find_inputs, read_blocks
from floorcast.logs.formats.json_lines import NOT_AN_OBJECT, parse_object
from floorcast.logs.schema import SCHEMA
from floorcast.logs.skipped import BROKEN_LIMIT, place
from floorcast.logs.timestamps import EARLIEST, LATEST
from floorcast.progress import Progress
from floorcast.settings import Settings

FLOOR_NOT_MET = "Bid does not meet price floor"
NO_FLOOR = "their ad unit's floor is unknown when nobody bids; collect `floors` as the docs do"
OUTCOME_COLUMNS = (
    "floor", "sold", "price", "top_bid", "second_bid",
    "request_id", "impression_id", "arm", "model_version",
)  # fmt: skip
ROW_SCHEMA = {
    "timestamp": pl.Int64(),
    **{field.column: pl.String() for field in TEXT_FIELDS},
    **{name: SCHEMA[name] for name in OUTCOME_COLUMNS},
    "outcome": pl.String(),
    # The floors file's group and the ad unit, which together decide the floor.
    "rule": pl.String(),
    "step": pl.String(),
}


class Bid(NamedTuple):
    price: float
    floor: float


class _BrokenEventError(Exception):
    """Says what is wrong with an event."""


class _NoRateError(Exception):
    """Holds a currency with no rate."""


def import_prebid(paths: Sequence[Path], settings: Settings, out: Path, show: Progress) -> Imported:
    """Write the log, in time order and in the configured currency."""
    job = _EventImport(settings, show)
    job.imported.write(job.read(find_inputs(paths, out)), job.finish, out, show)
    return job.imported


class _EventImport:
    def __init__(self, settings: Settings, show: Progress) -> None:
        self._settings, self._rates, self._show = settings, settings.all_rates(), show
        self.imported = Imported()
        # The floor that bids met under each rule, or None if they met several.
        self._floors: dict[str, float | None] = {}
        # How many rows each rule had, and how many of them showed no floor.
        self._rule_rows, self._floorless = Counter[str](), Counter[str]()

    def read(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        for path in files:
            for first, _, block in read_blocks(path):
                lines = enumerate(io.BytesIO(block), first)
                rows = [
                    row for n, line in lines if line.strip() for row in self._line(path, n, line)
                ]
                self._show("Reading", self.imported.skipped.rows_read, None)
                yield pl.DataFrame(rows, schema=ROW_SCHEMA).with_columns(
                    pl.col(pl.String).replace("", None),
                    pl.col("timestamp").cast(SCHEMA["timestamp"]),
                )
        self.imported.skipped.check()

    def finish(self, log: pl.DataFrame) -> pl.DataFrame:
        # An event names a floor only on its bids, so one with no bid takes its rule's floor.
        known = pl.col("rule").replace_strict(self._floors, default=None, return_dtype=pl.Float64)
        log = log.with_columns(pl.col("floor").fill_null(known)) if self._floors else log
        # Keeping the sales of a rule whose losses were dropped would flatter its floors.
        partial = [
            rule
            for rule, count in self._floorless.items()
            if self._floors.get(rule) is None and count > BROKEN_LIMIT * self._rule_rows[rule]
        ]
        unknown = pl.col("floor").is_null() | pl.col("rule").is_in(partial)
        return (
            self.imported.leave_out(log, unknown, NO_FLOOR)
            .pipe(with_explore_centres, self._settings)
            .drop("rule", "step")
            .with_columns(
                currency=pl.lit(self._settings.currency),
                auction=pl.lit("first"),
                demand=pl.lit("header"),
            )
        )

    def _line(self, path: Path, number: int, line: bytes) -> list[Json]:
        skipped, event = self.imported.skipped, parse_object(line)
        skipped.rows_read += 1
        if event is None and line.startswith(b"{") and not line.endswith(b"\n"):
            skipped.left_out["an unfinished last line"] += 1
        elif event is None:
            skipped.add_broken(path, number, NOT_AN_OBJECT)
        elif event.get("eventType", "auctionEnd") != "auctionEnd":
            skipped.left_out["events other than auctionEnd"] += 1
        else:
            try:
                return self._rows(part(event, "args") or event)
            except _BrokenEventError as fault:
                skipped.add_broken(path, number, f": {fault}")
            except _NoRateError as currency:
                raise FloorcastError(
                    f"{place(path, number)}: {str(currency)[:16]!r} has no rate; give its worth "
                    f"in {self._settings.currency} under [rates]"
                ) from None
        return []

    def _rows(self, event: Json) -> list[Json]:
        for key in ("bidderRequests", "bidsReceived"):
            if type(event.get(key)) is not list:
                raise _BrokenEventError(f"not an auctionEnd event: it has no list {key}")
        when = _number(event.get("timestamp"), "timestamp", 1000 * EARLIEST, 1000 * LATEST)
        requests = parts(event, "bidderRequests")
        units = {text(bid.get("adUnitCode")): bid for r in requests for bid in parts(r, "bids")}
        if not units:
            self.imported.skipped.left_out["auctions that asked no bidder"] += 1
            return []
        received = self._bids(parts(event, "bidsReceived"))
        rejected = parts(event, "bidsRejected")
        low = self._bids([bid for bid in rejected if bid.get("rejectionReason") == FLOOR_NOT_MET])
        shared = self._visit(requests[0])
        shared |= {"timestamp": int(when * 1000), "request_id": text(event.get("auctionId"))}
        rows = []
        for code, unit in units.items():
            row = shared | self._placement(code, unit) | _outcome(received[code], low[code])
            floors = part(unit, "floorData")
            version = text(floors.get("modelVersion"))
            row["rule"] = f"{version} {text(floors.get('modelTimestamp'))} {row['domain']} {code}"
            if not floors or floors.get("skipped"):
                row["floor"] = 0.0
            else:
                if row["floor"] is None and code in part(event, "floors"):
                    asked = part(part(event, "floors"), code)
                    row["floor"] = self._price(asked, "floor", "currency") if asked else 0.0
                self._note_floor(row["rule"], row["floor"])
            rows.append(row | _experiment(floors, version))
        return rows

    def _note_floor(self, rule: str, floor: float | None) -> None:
        self._rule_rows[rule] += 1
        if floor is None:
            self._floorless[rule] += 1
        else:
            self._floors[rule] = floor if self._floors.get(rule, floor) == floor else None

    def _bids(self, responses: list[Json]) -> dict[str, list[Bid]]:
        """Each ad unit's open-auction bids. A deal is not held to the floor."""
        bids = defaultdict(list)
        for bid in responses:
            if bid.get("dealId") or bid.get("cpm") is None:
                continue
            floors = part(bid, "floorData")
            floor = self._price(floors, "floorValue", "floorCurrency") if floors else 0.0
            if "rejectionReason" in bid and "cpmAfterAdjustments" in floors:
                # A rejected bid's own `cpm` never had the publisher's adjustments made to it.
                price = self._price(floors, "cpmAfterAdjustments", "floorCurrency")
            else:
                price = self._price(bid, "cpm", "currency")
            if price > 0:
                bids[text(bid.get("adUnitCode"))].append(Bid(price, floor))
        return bids

    def _price(self, holder: Json, amount: str, unit: str) -> float:
        currency = text(holder.get(unit)).upper() or "USD"
        if currency not in self._rates:
            raise _NoRateError(currency)
        return round(
            _number(holder.get(amount), amount, 0, HIGHEST_PRICE) * self._rates[currency], 6
        )

    def _visit(self, request: Json) -> Json:
        """The user's and the page's columns, from the OpenRTB data that Prebid gives bidders."""
        ortb, referer = part(request, "ortb2"), part(request, "refererInfo")
        if not part(ortb, "app"):
            ortb = ortb | {"site": referer | part(ortb, "site")}
        user, page = read_user(ortb), read_page(ortb, self._settings.openrtb)
        if part(request, "gdprConsent").get("gdprApplies"):
            user["id"] = ""
        row = {"user_id": user.pop("id"), "page_url": page.pop("url").partition("?")[0]}
        referrer = text(part(ortb, "site").get("ref")).partition("?")[0]
        return row | user | page | {"referrer": referrer}

    def _placement(self, code: str, unit: Json) -> Json:
        server = part(part(part(part(unit, "ortb2Imp"), "ext"), "data"), "adserver")
        slot = text(server.get("adslot")) if self._settings.prebid.placement == "gptSlot" else code
        media = part(unit, "mediaTypes")
        media_type = next((name for name in MEDIA_TYPES if name in media), "")
        medium = part(media, media_type)
        return {
            "placement_id": slot,
            "impression_id": code,
            "media_type": media_type,
            "ad_size": _size(medium.get("sizes") or medium.get("playerSize")),
            "ad_position": POSITIONS.get(text(medium.get("pos"))),
        }


def _outcome(received: list[Bid], rejected: list[Bid]) -> Json:
    ranked = sorted(received, reverse=True) + sorted(rejected, reverse=True)
    prices = [bid.price for bid in ranked] + [0.0, 0.0]
    return {
        "floor": ranked[0].floor if ranked else None,
        "sold": bool(received),
        "price": prices[0] if received else None,
        "top_bid": prices[0],
        "second_bid": min(prices[:2]),
        "outcome": "sold" if received else "with every bid rejected" if rejected else "with no bid",
    }


def _experiment(floors: Json, version: str) -> Json:
    ours = re.fullmatch(VERSION_PATTERN, version)
    if not ours and floors.get("location") != "fetch":
        # The floors had not loaded, so the auction could not have been in any arm.
        return {}
    if floors.get("skipped"):
        return {"arm": "control"} if floors.get("skippedReason") == "random" else {}
    if ours:
        named = {"arm": ours["arm"], "model_version": ours["model"], "step": ours["step"]}
        return {} if ours["arm"] == "off" else named
    return {"arm": "model", "model_version": version}


def _size(sizes: Any) -> str:
    if type(sizes) is not list:
        return ""
    pairs = (size for size in (sizes, *sizes) if type(size) is list and len(size) == 2)
    return largest_size(
        (pixels(width), pixels(height)) for width, height in pairs if type(width) is not list
    )


def _number(value: Any, name: str, lowest: float, highest: float) -> float:
    try:
        if lowest <= (number := float(value)) <= highest:
            return number
    except (TypeError, ValueError):
        pass
    raise _BrokenEventError(f"{name} cannot be {repr(value)[:60]}")
