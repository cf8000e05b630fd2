"""The log's columns that wait until every event has been read."""

from collections.abc import Collection, Mapping
from functools import lru_cache

import msgspec
import polars as pl

from floorcast.auction import MOST_BIDDERS
from floorcast.features.synonyms import canonical
from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.prebid.ad_unit_column import ANY, COLUMN, AdUnit
from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.experiment import Experiment, lowest
from floorcast.ingest.prebid.inferred_floors import ShownFloors
from floorcast.ingest.prebid.units import FormatFloors, Unit
from floorcast.logs.schema import SCHEMA
from floorcast.openrtb.bid_request import text
from floorcast.settings import Settings

CASE_COLUMNS = (
    "placement_id", "media_type", "ad_size", "ad_position", "country", "impression_id",
    "floor", "current_floor", "explore_centre", "arm", "model_version",
)  # fmt: skip
# Pairs of a bidder and the floor that its explored one was drawn around.
Centres = tuple[tuple[str | None, float | None], ...]


def case_columns(
    cases: list[Case], shown: ShownFloors, unenforced: Collection[str], settings: Settings
) -> pl.DataFrame:
    """A row for each case. `told` is its floor, and `floor` the same unless its host ignores it."""
    inferred = shown.infer(cases)
    all_floors = [
        _or_bidfloor(case.floors or inferred.get(number), case.unit.bidfloor)
        for number, case in enumerate(cases)
    ]
    experiment, rows, centres = Experiment(cases, all_floors), [], []
    for case, floors in zip(cases, all_floors, strict=True):
        offer, source, fields = case.offer, case.source, _page_fields(case.page_fields)
        current, arm = floors and experiment.current(case, floors), experiment.arm(case)
        enforced, told = case.seen.host not in unenforced, lowest(floors)
        unit = _ad_unit(case, fields, current, settings.currency)
        names = {"adUnitCode": offer.code, "gpid": offer.server_code}
        version = source.group.model_version if source.group else source.model_version
        explores = arm == "explore" and enforced
        centres.append(tuple(experiment.bidders_centres(case).items()) if explores else ())
        rows.append((
            names.get(settings.prebid.placement, offer.gpt_slot or fields.get("gptSlot")),
            offer.media_type,
            offer.size,
            offer.position,
            canonical("country", fields.get("country", "").strip(ANY)),
            offer.code,
            told if enforced or told is None else 0.0,
            lowest(current),
            experiment.centre(case) if explores else None,
            arm,
            version if arm in ("model", "explore") else None,
            told,
            msgspec.json.encode(unit).decode(),
        ))  # fmt: skip
    schema = {name: SCHEMA[name] for name in CASE_COLUMNS}
    schema |= {"told": pl.Float64(), COLUMN: pl.String()}
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        pl.col(pl.String).replace("", None), requests=_requests(cases, centres)
    )


def _requests(cases: list[Case], centres: list[Centres]) -> pl.Series:
    """For each case, a list of its bidders. A `floor` or a `centre` that is null is the row's."""
    kinds: dict[tuple[Unit, bool, Centres], int] = {}
    places = [
        kinds.setdefault((case.unit, case.source.applied, own), len(kinds))
        for case, own in zip(cases, centres, strict=True)
    ]
    told = [
        (number, request.bidder, request.told(applied), dict(own).get(request.bidder))
        for (unit, applied, own), number in kinds.items()
        for request in unit.requests
    ]
    schema = {"kind": pl.Int64, "bidder": pl.String, "floor": pl.Float64, "centre": pl.Float64}
    table = pl.DataFrame(told, schema, orient="row").group_by("kind", maintain_order=True)
    return table.agg(requests=pl.struct("bidder", "floor", "centre"))["requests"].gather(places)


def _or_bidfloor(floors: FormatFloors | None, bidfloor: float) -> FormatFloors | None:
    return floors and tuple(bidfloor if floor == 0 else floor for floor in floors)


@lru_cache(maxsize=4096)
def _page_fields(source: bytes) -> dict[str, str]:
    return {name: text(value) for name, value in (parse_object(source) or {}).items()}


def _ad_unit(
    case: Case, fields: dict[str, str], current: FormatFloors | None, currency: str
) -> AdUnit:
    offer, seen = case.offer, case.seen
    js = fields | {"adUnitCode": offer.code, "domain": seen.host}
    js["gptSlot"] = offer.gpt_slot or fields.get("gptSlot", "")
    server = {
        "adUnitCode": offer.server_code or ANY,
        "gptSlot": offer.gpt_slot or ANY,
        "domain": seen.site_domain,
        "country": seen.country,
        "deviceType": seen.device_type,
        "video": {"": "", "1": "video"}.get(offer.video_placement, "video-outstream"),
    }
    floors = current or (None,) * len(offer.formats)
    return AdUnit(
        {name: value for name, value in js.items() if value},
        {name: value for name, value in server.items() if value},
        [(*each, floor) for each, floor in zip(offer.formats, floors, strict=True)],
        currency,
        case.unit.by_bidder and case.source.applied and case.source.is_publishers_own(),
    )


def with_outcomes(log: pl.DataFrame, stored_bidders: Mapping[str, set[str]]) -> pl.DataFrame:
    """Replace `requests` and `bids` by the log's own columns. `impression_id` is the unit's code.

    A bid that missed a floor above the row's, such as a dearer format's, says nothing of the row's.
    """
    log = log.with_row_index("row")
    bids = _flat(log, "bids", "floor").sort(
        pl.col("missed").is_null(), "price", descending=True, maintain_order=True
    )
    price, accepted = pl.col("price"), pl.col("missed").is_null()
    outcomes = (
        bids.filter(accepted | _held_to("floor"))
        .group_by("row")
        .agg(sold=accepted.first(), top_bid=price.first(), second_bid=price.slice(1, 1).first())
    )
    anybody = pl.col("bids").is_not_null()
    log = log.join(outcomes, "row", how="left", maintain_order="left").with_columns(
        pl.col("sold").fill_null(False), pl.col("top_bid", "second_bid").fill_null(0.0)
    )
    log = log.with_columns(
        price=pl.when("sold").then("top_bid"),
        second_bid=pl.min_horizontal("top_bid", "second_bid"),
        outcome=pl.when("sold")
        .then(pl.lit("sold"))
        .when(anybody)
        .then(pl.lit("with every bid rejected"))
        .otherwise(pl.lit("with no bid")),
    )
    entries = _entries(log, bids.drop("floor"), stored_bidders)
    log = log.drop("requests", "bids", "told")
    return log.join(entries, "row", how="left", maintain_order="left").drop("row")


def _held_to(floor: str) -> pl.Expr:
    """Whether a rejected bid missed this floor. The page's exchange rate may be a little off."""
    return (pl.col("missed") <= 1.05 * pl.col(floor)) & (pl.col("price") < pl.col(floor))


def _flat(log: pl.DataFrame, lists: str, *others: str) -> pl.DataFrame:
    rows = log.select("row", lists, *others).filter(pl.col(lists).is_not_null())
    return rows.explode(lists).unnest(lists)


def _entries(
    log: pl.DataFrame, bids: pl.DataFrame, stored_bidders: Mapping[str, set[str]]
) -> pl.DataFrame:
    """Each row's `bids`: every bidder asked, with its best bid. `bids` has the best first."""
    asked = _flat(log, "requests", "told", "explore_centre", "impression_id")
    if stored_bidders:
        # Naming only those that bid this time would make the list depend on the outcome.
        names = [(code, name) for code, found in stored_bidders.items() for name in found]
        stored = pl.DataFrame(names, ["impression_id", "bidder"], orient="row")
        unnamed = asked.filter(pl.col("bidder").is_null()).drop("bidder")
        asked = pl.concat([asked, unnamed.join(stored, "impression_id")], how="diagonal")
    floor = pl.col("floor")
    asked = (
        asked.drop_nulls("bidder")
        .with_columns(floor.fill_null(pl.col("told")))
        .sort("row", "bidder", "floor")
        .filter(
            (pl.col("row").diff() != 0).fill_null(True)
            | (pl.col("bidder") != pl.col("bidder").shift())
        )
    )
    best = (
        bids.join(
            asked.select("row", "bidder", "floor", "told"), ["row", "bidder"], maintain_order="left"
        )
        .with_columns(enforced=pl.max_horizontal("floor", "told"))
        .filter(pl.col("missed").is_null() | _held_to("enforced"))
        .group_by("row", "bidder")
        .agg(pl.first("price"))
    )
    centre = pl.coalesce("centre", pl.when(floor == pl.col("told")).then("explore_centre"))
    entry = pl.struct("bidder", "floor", "price", centre=centre)
    return (
        asked.join(best, ["row", "bidder"], how="left", maintain_order="left")
        .group_by("row")
        .agg(bids=entry.head(MOST_BIDDERS))
    )
