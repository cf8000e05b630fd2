"""Condenses a model and recent traffic into a Prebid floors file."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.integrations.openrtb.bid_request import Json
from floorcast.integrations.prebid.floor_values import FloorValues, value_floors
from floorcast.integrations.prebid.floors_file import (
    ANY,
    MOST_FIELDS,
    MOST_RULES,
    FloorRule,
    floors_file,
)
from floorcast.integrations.prebid.rules import Choice, Key, choose_rules, number_keys
from floorcast.integrations.prebid.traffic import FIELD_COLUMNS, sample_traffic
from floorcast.logs.formats.files import find_inputs
from floorcast.logs.reader import Needs, Skipped, read_log
from floorcast.logs.writer import writing
from floorcast.model_store.model import Model, load_latest
from floorcast.model_store.pause import paused_auctions
from floorcast.model_store.versions import require_models_folder
from floorcast.progress import Progress, counted, no_progress
from floorcast.settings import Settings

# What breaking a guardrail costs a cell: more than all the traffic could gain.
FORBIDDEN = 1e7


@dataclass(frozen=True)
class Exported:
    file: Json
    # The gain over no floor, as a share of what each impression's own floor would gain: for the
    # rules, and for the best single floor. None where the model sets no floor, or gains nothing.
    kept: tuple[float, float] | None
    notes: list[str]

    def lines(self) -> list[str]:
        groups = self.file["modelGroups"]
        exploring = [group for group in groups if "explore" in group["modelVersion"]]
        lines = [
            f"Rules: {len(groups[0]['values'])}, by {', '.join(groups[0]['schema']['fields'])}",
            f"{self.file['skipRate']}% of auctions are held out with no floor, and "
            f"{sum(group['modelWeight'] for group in exploring)}% of the rest explore.",
        ]
        if self.kept:
            lines.append(
                f"By the model's estimate, the rules keep {self.kept[0]:.0%} of the per-impression "
                f"gain over no floor. One floor for all would keep {self.kept[1]:.0%}."
            )
        return lines + self.notes


def export_prebid(
    logs: Sequence[Path],
    settings: Settings,
    auction: Auction,
    models: Path | None,
    risk: float | None,
    out: Path,
    progress: Progress = no_progress,
) -> Exported:
    """Write the floors file. With no model, it explores around the floors in use."""
    skipped, notes = Skipped(), list[str]()
    model = _header_model(models, auction, settings, notes) if models else None
    paused = models is not None and auction in paused_auctions(models)
    running = not (paused or settings.policy.off or settings.experiment.shadow)
    files, needs = find_inputs(logs, out), Needs.OUTCOMES_OR_TRUE_BIDS
    log = read_log(files, settings, auction=auction, needs=needs, skipped=skipped)
    traffic = sample_traffic(counted(log, progress, "Reading"), settings)
    progress("Choosing rules", 0, None)
    fields = [field for field in FIELD_COLUMNS if field in settings.prebid.fields]
    keys = traffic.select(f"prebid_{field}" for field in fields)
    cells, cell_of = number_keys(keys.rows())
    values = value_floors(traffic, cell_of, settings, auction, model, risk, paused)

    barred = (values.prices < values.lowest[:, None]) | (values.prices > values.highest[:, None])
    score = values.gain + values.pull - FORBIDDEN * barred
    chosen, choice = _choose_fields(cells, score, keys.filter(~traffic["real"]))
    rules, gain = _settle_floors(choice, values, score)
    # A field that no rule names is left out, but a file needs one.
    used = [at for at in range(len(chosen)) if any(rule.values[at] != ANY for rule in rules)] or [0]
    rules = [replace(rule, values=tuple(rule.values[at] for at in used)) for rule in rules]
    names = [fields[chosen[at]].replace("placement", settings.prebid.placement) for at in used]
    file = floors_file(names, rules, settings, model.version if model else "", running)
    with writing(out) as stream:
        stream.write(orjson.dumps(file, option=orjson.OPT_APPEND_NEWLINE))

    if not running:
        notes.append("The model is off, paused or in shadow, so these are the fallback floors.")
    elif not values.modelled_rows:
        why = (
            "The model's log had no random floors, so it cannot tell what a floor earns"
            if model
            else "There is no model"
        )
        notes.append(
            f"{why}. The rules keep the floors in use, and the exploring groups vary them."
        )
    if running and settings.experiment.arms:
        notes.append(
            "The named arms of [experiment] are not exported: they get the model's floors."
        )
    single = values.gain.sum(axis=0)[score.sum(axis=0).argmax()]
    kept = (gain / values.ideal_gain, single / values.ideal_gain) if values.ideal_gain > 0 else None
    return Exported(file, kept, notes + skipped.lines())


def _header_model(
    models: Path, auction: Auction, settings: Settings, notes: list[str]
) -> Model | None:
    require_models_folder(models)
    model = load_latest(models, auction, settings, lambda fault: notes.append(f"Skipped {fault}"))
    if model is not None and model.manifest.demand == "exchange":
        raise ModelError(
            f"{model.folder}: this is a model of the exchange's bids, and Prebid floors apply to "
            "header bidders; train one on a log from `floorcast import prebid`"
        )
    return model


def _choose_fields(
    cells: list[Key], score: Floats, guarded: pl.DataFrame
) -> tuple[tuple[int, ...], Choice]:
    """The best rules over any few of the fields. Each guardrail rule gets one of its own."""
    choices = []
    for chosen in itertools.combinations(range(guarded.width), min(guarded.width, MOST_FIELDS)):
        seen = [tuple(cell[at] for at in chosen) for cell in cells]
        first = guarded.select(pl.nth(chosen)).unique(maintain_order=True).head(MOST_RULES // 2)
        choices.append((chosen, choose_rules(seen, score, first.rows())))
    return max(choices, key=lambda choice: choice[1].worth)


def _settle_floors(
    choice: Choice, values: FloorValues, score: Floats
) -> tuple[list[FloorRule], float]:
    """Each rule at its best floor within the guardrails and the risk, and their total gain."""
    rules, gain = [], 0.0
    for number, key in enumerate(choice.keys):
        cells = choice.rule_of == number
        lowest, highest = float(values.lowest[cells].max()), float(values.highest[cells].min())
        if lowest > highest:
            raise FloorcastError(
                f"the guardrails do not fit in a Prebid file: the rule {'|'.join(key)} covers "
                f"impressions that need a floor of at least {lowest:g} and others of at most "
                f"{highest:g}. Loosen them, or add the fields that they name to prebid.fields"
            )
        least = min(values.lowest_supported[cells].max(), highest)
        within_risk = (values.excess[cells].sum(axis=0) <= 0) | (values.prices <= least)
        best = np.where(within_risk, score[cells].sum(axis=0), -np.inf).argmax()
        rules.append(FloorRule(key, float(values.prices[best]), lowest, highest))
        gain += float(values.gain[cells, best].sum())
    return rules, gain
