"""Condenses a model and recent traffic into a Prebid floors file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.inputs import model_of
from floorcast.export.prebid.bidder_floors import BidderOutlook, judged_bidders
from floorcast.export.prebid.changes import FileChanges, expected_changes
from floorcast.export.prebid.current_file import CurrentFloors, read_current_file
from floorcast.export.prebid.fields import BUILT_IN, MOST_FIELDS, Fields
from floorcast.export.prebid.floor_values import Question
from floorcast.export.prebid.floors_file import arm_weights, floors_file
from floorcast.export.prebid.guardrails import LookupLimits
from floorcast.export.prebid.logged_floors import (
    fit_logged_floors,
    with_logged_floors,
)
from floorcast.export.prebid.lookups import (
    Host,
    ad_units_of,
    for_each_bidder,
    make_lookups,
)
from floorcast.export.prebid.plan import Planner
from floorcast.export.prebid.rule_table import BIDDER, RuleTable, column
from floorcast.export.prebid.traffic import sample_traffic
from floorcast.ingest.prebid.ad_unit_column import ANY, COLUMN, AdUnit
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_files, find_inputs
from floorcast.logs.writer import writing
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.model import Model
from floorcast.model_store.pause import paused_traffic
from floorcast.openrtb.bid_request import Json
from floorcast.pricing.pricer import Pricer
from floorcast.progress import Progress, no_progress
from floorcast.settings import Settings
from floorcast.settings.prebid import MOST_RULES

# Prebid Server drops a larger file, unless its host has set another limit.
SERVER_BYTES = 100 * 1024
# Each bidder needs rules of its own, and Prebid.js takes a file of any size.
BIDDER_RULES = 300
# A logged floor this close to the current one differs only by rounding or a change of currency.
SAME_FLOOR = 1e-3


@dataclass(frozen=True)
class ExportedFile:
    file: Json
    # Each arm's percentage.
    weights: dict[str, int]
    changes: FileChanges
    # How many impressions the logs hold, of which the export saw a sample.
    impressions: int
    # The share of traffic whose floor in the log is not that of the control group.
    unlike_log: float
    notes: list[str]


def export_prebid(
    logs: Sequence[Path],
    settings: Settings,
    auction: Auction,
    models: Path | None,
    risk: float | None,
    out: Path | None,
    progress: Progress = no_progress,
    *,
    host: Host = Host.JS,
    current_file: Path | None = None,
    by_bidder: bool = False,
) -> ExportedFile:
    """Write the floors file, if there is an `out`. With no model, the file only explores."""
    if by_bidder and auction is not Auction.FIRST:
        raise FloorcastError("a floor for each bidder is for first price; second price keeps one")
    skipped, notes = Skipped(), list[str]()
    given = _given_floors(current_file, out, settings) if current_file else None
    model = model_of("header", models, auction, settings, notes) if models else None
    paused = paused_traffic(models) if models else frozenset()
    running = not (auction in paused or settings.policy.off or settings.experiment.shadow)
    files = find_inputs(logs, out) if out else find_files(logs)
    rows, impressions = sample_traffic(files, settings, auction, skipped, progress)
    progress("Choosing rules", 0, None)

    # Work out what Prebid looks each floor up by, and what the floors are now.
    units, given_rules = ad_units_of(rows), given.table if given else None
    by_bidder = by_bidder or (given_rules is not None and BIDDER in given_rules.fields)
    climb = model.climb if model and running else None
    holding = climb if climb and (climb.cells.held_out.any() or climb.floors.steps.any()) else None
    cell_columns = holding.cells.fields.tolist() if holding else []
    fields = Fields.of(rows, units, host, settings, given_rules, by_bidder, cell_columns)
    seen = make_lookups(rows, units, fields.all(), host, settings, given_rules)
    seen = seen.with_columns(real=True)
    pricer = Pricer(settings, {auction: model}, paused)
    limits = LookupLimits(seen, fields, pricer, auction)
    most_rules = _most_rules(settings, host, by_bidder, given_rules)
    current, lookups = _current_floors(seen, given, fields, limits, most_rules)
    table = current.table
    unlike_log = _share_unlike(lookups.filter("real"), table)

    # Ask the policy about each lookup, and pack its floors into rules.
    judged = judged_bidders(pricer, rows) if by_bidder and running else []
    names = {*judged, *lookups[column(BIDDER)].unique()} - {ANY}
    rows, lookups = for_each_bidder(rows, lookups, sorted(names))
    lookups = limits.with_limits(lookups, table)
    seen = lookups.filter("real")
    priced = _as_the_model_is_asked(rows, seen)
    bidders = BidderOutlook(priced, seen, pricer, risk) if judged else None
    if holding and host is Host.JS and "max_rules" not in settings.prebid.model_fields_set:
        most_rules = _with_room_for_cells(
            most_rules, seen, (*fields.of_cells, *table.named_fields())
        )
    question = Question(pricer, priced, auction, risk, by_bidder)
    plan = Planner(question, lookups, table, limits, bidders).plan(most_rules)
    changes = expected_changes(priced, seen, table, plan, pricer, auction, bidders)
    weights = arm_weights(settings, running, climb)
    file = floors_file(plan, current, weights, settings.currency, model.version if model else "")
    content = msgspec.json.encode(file) + b"\n"
    if out:
        with writing(out) as stream:
            stream.write(content)

    notes += current.notes
    notes += _notes_on_the_model(settings, model, running, plan.steered, weights)
    notes += _notes_on_the_host(file, len(content), host, rows, units)
    if by_bidder and running and not judged:
        notes.append("No bidder has yet shown how it responds, so they share the single floor.")
    if running and plan.steered and not changes.moved:
        notes.append("The model has not seen another floor clearly earn more than the current one.")
    if running and not by_bidder and _some_bidder_responds(model):
        notes.append("Some bidders raise their bids to follow a floor, so --bidders may earn more.")
    return ExportedFile(file, weights, changes, impressions, unlike_log, notes + skipped.lines())


def _most_rules(settings: Settings, host: Host, by_bidder: bool, given: RuleTable | None) -> int:
    """There is always room for the publisher's own rules."""
    most = settings.prebid.max_rules
    if "max_rules" not in settings.prebid.model_fields_set and by_bidder and host is Host.JS:
        most = BIDDER_RULES
    return max(most, len(given.floors) if given else 0)


def _with_room_for_cells(most_rules: int, lookups: pl.DataFrame, fields: tuple[str, ...]) -> int:
    """Each bidder holds a floor of its own in each cell, and that takes a rule."""
    needed = lookups.n_unique([column(field) for field in {*fields, BIDDER}])
    return max(most_rules, min(most_rules // 2 + needed, MOST_RULES))


def _current_floors(
    seen: pl.DataFrame,
    given: CurrentFloors | None,
    fields: Fields,
    limits: LookupLimits,
    most_rules: int,
) -> tuple[CurrentFloors, pl.DataFrame]:
    """The current floors, and the lookups with stand-ins for all that they or a guardrail name."""
    lookups = _with_unseen(seen, limits.guarded)
    lookups = with_logged_floors(lookups, limits.default_floors(lookups))
    current = given or CurrentFloors(fit_logged_floors(lookups, fields, most_rules))
    table = current.table
    lookups = _with_unseen(lookups, limits.stand_ins(table.fields, table.floors))
    lookups = lookups.with_columns(needs_rule=~pl.col("real"))
    return current, _with_unseen(lookups, limits.crossed_with(table))


def _as_the_model_is_asked(rows: pl.DataFrame, lookups: pl.DataFrame) -> pl.DataFrame:
    """Give each row the current floor of its cheapest format, for a bidder that no rule names."""
    own = lookups.filter(pl.col(column(BIDDER)) == ANY).group_by("row")
    lowest = own.agg(pl.min("current_floor", "max_risk")).sort("row")
    return rows.with_columns(lowest).drop("floor", "arm")


def _share_unlike(lookups: pl.DataFrame, current: RuleTable) -> float:
    """The share of the traffic whose `logged` floors are not the current ones."""
    unlike = (pl.col("logged") - pl.Series(current.floors_for(lookups))).abs() > SAME_FLOOR
    rows = lookups.with_columns(unlike).group_by("row").agg(pl.any("logged"), pl.first("weight"))
    return float(rows.filter("logged")["weight"].sum()) / rows.height


def _with_unseen(lookups: pl.DataFrame, unseen: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([lookups, unseen.with_columns(real=False)], how="diagonal")


def _given_floors(path: Path, out: Path | None, settings: Settings) -> CurrentFloors:
    current = read_current_file(path, settings)
    # A later export can take the floors from this one's control group, if it has one.
    carried_on = current.exported and settings.experiment.control > 0
    if out and out.exists() and out.samefile(path) and not carried_on:
        raise FloorcastError(f"{out}: --out would replace your own floors; name another file")
    return current


def _some_bidder_responds(model: Model | None) -> bool:
    return bool(model and model.bidders and Evidence.RESPONDS in model.bidders.traits.evidence)


def _notes_on_the_model(
    settings: Settings, model: Model | None, running: bool, steered: bool, weights: dict[str, int]
) -> list[str]:
    if not running:
        return ["The model is off, paused or in shadow, so these are the fallback floors."]
    notes, policy = [], settings.policy
    if not steered:
        why = "The model has not measured what a floor earns" if model else "There is no model"
        notes.append(f"{why}, so only the guardrails and the exploring groups move a floor.")
    if model is None and any(each.max_risk for each in (policy, *policy.rules)):
        notes.append("max_risk needs a model, so it does not limit these floors.")
    if weights["explore"] == 1:
        notes.append("One exploring group cannot show what a floor earns. Explore 2% or more.")
    if settings.experiment.arms:
        notes.append(
            "The named arms of [experiment] are not exported: they get the model's floors."
        )
    return notes


def _notes_on_the_host(
    file: Json, size: int, host: Host, rows: pl.DataFrame, units: dict[str, AdUnit]
) -> list[str]:
    """Warnings of what the host will do with the file that its user may not expect."""
    notes = []
    used = {field for group in file["modelGroups"] for field in group["schema"]["fields"]}
    if host is Host.JS and (own := sorted(used - BUILT_IN[host])):
        notes.append(
            f"Every page must define {' and '.join(own)} in additionalSchemaFields, or Prebid.js "
            "drops the whole file. The script of `floorcast export prebid-script` defines bidder, "
            "country and deviceType as floorcast.fields."
        )
    if any(
        floor is None
        for unit in units.values()
        for *_, floor in unit.formats
        if any(f[2] is not None for f in unit.formats)
    ):
        notes.append(
            "The log does not show the floor of every size. --current would keep them all."
        )
    if host is Host.JS:
        return notes
    if "adUnitCode" in used and (rows["demand"] == "header").any() and rows[COLUMN].has_nulls():
        notes.append(
            "Rules name the log's placement_id, and the server matches them to the gpid or the "
            "tagid. If it is a div's code, import the events again."
        )
    if units and all(unit.server.get("adUnitCode") == ANY for unit in units.values()):
        notes.append("No ad unit has an ortb2Imp.ext.gpid, so the server cannot tell them apart.")
    if any(len({floor for *_, floor in unit.formats} - {None}) > 1 for unit in units.values()):
        notes.append(
            "Some ad units have a floor for each format. The server sets one for the impression, "
            "so the lowest counts as their current floor."
        )
    if BIDDER in used:
        notes.append(
            "Only the server's Java version can name a bidder. The Go version drops these groups."
        )
    if any(len(group["schema"]["fields"]) > MOST_FIELDS for group in file["modelGroups"]):
        notes.append(f"The rules name more than {MOST_FIELDS} fields. Raise the server's limit.")
    if "deviceType" in used:
        notes.append("The server's Java version takes every real user agent for a desktop.")
    if size > SERVER_BYTES:
        notes.append(f"The file has {size // 1024} KB. Raise the server's max_file_size_kb.")
    return notes
