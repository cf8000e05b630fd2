"""Writes a ladder of prices as settings, and a sheet of the pricing rules that enforce it.

The page sends each impression's floor as a targeting key, and each step has a rule for its value.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.changes import SegmentChange, outlook, segments_of
from floorcast.export.gam.ladder import NETWORK_RULES, choose_ladder, in_cents
from floorcast.export.gam.traffic import sample_auctions
from floorcast.export.inputs import model_of
from floorcast.ingest.logs import read_log
from floorcast.ingest.reader import Needs
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_inputs
from floorcast.logs.schema import best_header_bid
from floorcast.logs.writer import write_table, writing
from floorcast.model_store.pause import paused_traffic
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import explored_floors
from floorcast.pricing.table import price_table
from floorcast.progress import Progress, no_progress
from floorcast.settings import Settings

# Ad Manager runs no other kind of auction.
AUCTION = Auction.FIRST
# The targeting key that the manual uses, for settings that name none.
USUAL_KEY = "fc_floor"
# The ladder outlives the model, so it reaches as high as nearly every floor and sale.
COVERED = 0.995
# A column joins the segments' names if it cuts the unexplained current floors to this share. One
# that explains less would only lengthen the table.
WORTH_A_NAME = 0.75


@dataclass(frozen=True)
class LadderChanges:
    segments: list[SegmentChange]
    # The shares of the traffic whose floor changes, and whose current floor has no rule.
    moved: float
    without_rule: float
    # What the floors earn on the ladder, against any price. None if no model chooses them.
    ladder_cost: float | None
    # Where the fill and the revenue come from, as a sentence.
    basis: str


@dataclass(frozen=True)
class ExportedLadder:
    sheet: Path
    settings: Path
    key: str
    # Every step that has a rule, and 0 if it is one.
    ladder: tuple[float, ...]
    changes: LadderChanges
    impressions: int
    notes: list[str]


def export_gam(
    logs: Sequence[Path],
    settings: Settings,
    models: Path | None,
    risk: float | None,
    out: Path,
    most_rules: int = NETWORK_RULES,
    progress: Progress = no_progress,
) -> ExportedLadder:
    """Write the sheet to `out`, and the ladder beside it. One that the settings have is kept."""
    _check_request(settings, out)
    skipped, notes = Skipped(), list[str]()
    model = model_of("exchange", models, AUCTION, settings, notes) if models else None
    paused = paused_traffic(models) if models else ()
    files, needs = find_inputs(logs, out), Needs.OUTCOMES_OR_TRUE_BIDS
    log = read_log(
        files, settings, auction=AUCTION, needs=needs, skipped=skipped, progress=progress
    )
    rows, impressions = sample_auctions(log, settings)
    progress("Choosing steps", 0, None)

    def priced(ladder: tuple[float, ...] | None) -> pl.DataFrame:
        policy = settings.policy.model_copy(update={"ladder": ladder})
        pricer = Pricer(settings.model_copy(update={"policy": policy}), {AUCTION: model}, paused)
        # A rule applies to header bids too, so a floor that was lifted over one would block it.
        return price_table(pricer, rows.drop("header_bids"), AUCTION, risk)

    off_ladder = priced(None)["recommended_floor"].to_numpy()
    own = {step for rule in settings.policy.rules for step in rule.ladder or ()}
    ladder = settings.policy.ladder or _new_ladder(
        rows, off_ladder, settings, most_rules - len(own - {0})
    )
    steps = tuple(sorted({*ladder, *own}))
    _check_steps(steps, most_rules)
    answers = priced(ladder)
    new = answers["recommended_floor"].to_numpy()
    changes = _changes(rows, new, off_ladder, steps, Pricer(settings, {AUCTION: model}))

    key, beside = settings.gam.floor_key or USUAL_KEY, out.with_suffix(".ladder.toml")
    with writing(beside) as stream:
        stream.write(_as_settings(ladder).encode())
        write_table([_sheet(steps, key, settings.currency, rows["weight"], new)], out)
    notes += _notes(settings, rows, answers["reason"]) + skipped.lines()
    return ExportedLadder(out, beside, key, steps, changes, impressions, notes)


def _check_request(settings: Settings, out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise FloorcastError(f"{out}: the sheet's name must end in .csv")
    if settings.gam.currency not in (None, settings.currency):
        raise FloorcastError(
            f"the ladder is in {settings.currency}, and the network's rules are in "
            f'{settings.gam.currency}; set currency = "{settings.gam.currency}" in the settings'
        )


def _new_ladder(
    rows: pl.DataFrame, floors: Floats, settings: Settings, most_rules: int
) -> tuple[float, ...]:
    """Steps for the policy's `floors`, for its draws around them, and for the configured limits."""
    policy = settings.policy
    # Limits are rounded inwards, so that each limit has a step that it allows.
    limits = [
        rounding(round(100 * price, 6)) / 100
        for each in (policy, *policy.rules)
        for price, rounding in (
            (each.min_floor, math.ceil),
            (each.max_floor, math.floor),
            (each.default_floor, math.ceil),
        )
        if price
    ]
    sales = rows.select(pl.coalesce("price", "true_top_bid").quantile(COVERED)).item() or 0.0
    low = float(floors[floors > 0].min(initial=explored_floors(settings, 0)[0]))
    high = max(explored_floors(settings, float(np.quantile(floors, COVERED)))[-1], sales)
    if not any(rule.min_floor is not None or rule.max_floor is not None for rule in policy.rules):
        low, high = max(low, policy.min_floor or 0), min(high, policy.max_floor or math.inf)
    commonest = rows.group_by("current_floor").agg(pl.sum("weight"))
    commonest = commonest.sort("weight", "current_floor", descending=True)
    return choose_ladder(low, high, limits, commonest["current_floor"], most_rules)


def _check_steps(steps: tuple[float, ...], most_rules: int) -> None:
    rules = [step for step in steps if step]
    if not 0 < len(rules) <= most_rules:
        raise FloorcastError(
            f"the ladder of the settings takes {len(rules):,} rules, and there is room for 1 to "
            f"{most_rules}. Remove it from [policy] to have a new one chosen"
        )
    if finer := [step for step in steps if in_cents(step) is None]:
        raise FloorcastError(f"policy.ladder: {finer[0]:g} has more decimals than a rule's two")


def _changes(
    rows: pl.DataFrame, new: Floats, off_ladder: Floats, steps: tuple[float, ...], pricer: Pricer
) -> LadderChanges:
    current, weights = rows["current_floor"].to_numpy(), rows["weight"].to_numpy()
    floors, header = (
        np.column_stack([current, new, off_ladder]),
        best_header_bid(rows).to_numpy()[:, None],
    )
    fill, revenue, basis = outlook(rows, np.maximum(floors, header), pricer, AUCTION)
    # A header bid fills what the exchange does not, unless it is below the floor too.
    revenue -= np.where(header < floors, (1 - fill) * header, 0)
    fill = np.where((header > 0) & (header >= floors), 1.0, fill)
    moved = ~np.isclose(new, current)
    rows = rows.with_columns(new=new, moved=moved, segment=_segment_names(rows))
    _, on_ladder, anywhere = weights @ revenue
    is_chosen = pricer.by_auction[AUCTION].model is not None and moved.any() and anywhere > 0
    return LadderChanges(
        segments_of(rows, fill, revenue),
        float(weights[moved].sum()),
        float(weights[~np.isin(current.round(6), [0, *steps])].sum()),
        float(on_ladder / anywhere - 1) if is_chosen else None,
        basis,
    )


def _segment_names(rows: pl.DataFrame) -> pl.Expr:
    """Name segments by placement, and by whatever else the current floors differ by."""
    names = ["placement_id"]

    def spread(by: list[str]) -> float:
        """The share of the traffic whose current floor is not the usual one of its segment."""
        off = (pl.col("current_floor") != pl.col("current_floor").mode().min().over(by)) * pl.col(
            "weight"
        )
        return float(rows.select(off.sum()).item())

    for name in ("domain", "country", "device", "media_type"):
        if spread([*names, name]) < WORTH_A_NAME * spread(names):
            names.append(name)
    return pl.concat_str(names, separator=", ", ignore_nulls=True).replace("", "Any other")


def _sheet(
    steps: tuple[float, ...], key: str, currency: str, weights: pl.Series, floors: Floats
) -> pl.DataFrame:
    rules = [
        {
            "Rule name": f"floorcast {step:.2f}",
            "Targeting key": key,
            "Targeting value": f"{step:.2f}",
            "Floor price": f"{step:.2f}",
            "Currency": currency,
            "Expected share of traffic": f"{weights.filter(np.isclose(floors, step)).sum():.2%}",
        }
        for step in steps
        if step
    ]
    return pl.DataFrame(rules)


def _as_settings(ladder: tuple[float, ...]) -> str:
    steps = textwrap.fill(", ".join(f"{step:.2f}" for step in ladder), 96)
    return f"[policy]\nladder = [\n{textwrap.indent(steps, '    ')},\n]\n"


def _notes(settings: Settings, rows: pl.DataFrame, reasons: pl.Series) -> list[str]:
    notes = []
    if settings.policy.ladder:
        notes.append("The ladder is the one in your settings. Remove it to have a new one chosen.")
    why = {
        "no_model": "There is no model",
        "no_evidence": "The model has not measured that another floor earns more",
        **dict.fromkeys(("off", "paused", "shadow"), "The model is off, paused or in shadow"),
    }
    if cause := why.get(reasons.mode().sort()[0]):
        notes.append(f"{cause}, so most impressions keep their current floor.")
    if rows["header_bids"].count():
        notes.append(
            "Rules apply to header bids' line items too, and the table counts those that they "
            "block. Ask for floors without header_bids, or each would be lifted over its bid."
        )
    if rows["averaged"].any():
        notes.append("The log has only mean prices, so it cannot show what another floor changes.")
    return notes
