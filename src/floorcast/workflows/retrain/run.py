"""Trains on recent outcomes, and publishes the model only if it is no worse than the live one."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.climbing.advance import is_due
from floorcast.climbing.carrying import Carrier
from floorcast.climbing.summary import climb_summary
from floorcast.model_store.model import Model, load_latest, publish_with_climb
from floorcast.progress import Progress, no_progress
from floorcast.settings import Settings
from floorcast.training.catalogue import same_model_as
from floorcast.training.data.build import TooFewRows
from floorcast.training.train import TrainingRun
from floorcast.workflows.retrain.acceptance import FEWEST_ROWS, Check, compare_with_live
from floorcast.workflows.retrain.pruning import prune_versions
from floorcast.workflows.retrain.window import Window

# Of the rows that the live model has not seen, the latest are kept from the new one too.
HELD_BACK_SHARE, MOST_HELD_BACK = 0.2, 200_000


@dataclass
class Retrained:
    verdict: str
    published: Model | None = None
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        return [self.verdict, *(f"  {line}" for line in (*self.checks, *self.notes))]


def retrain(
    window: Window,
    auction: Auction,
    models: Path,
    settings: Settings,
    model: str | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Retrained:
    """Train, compare, publish and prune. By default, `model` is the live one's."""
    live = load_latest(models, auction, settings)
    name = model or (same_model_as(live.manifest, settings.train) if live else "landscape")
    carrier = Carrier(live, settings, scheduled=True)
    for chunk in window.rows(t"true") if window.count(t"true") else ():
        carrier.trials.add(chunk)
    try:
        result = _attempt(
            TrainingRun(auction, models, settings, name, seed, progress), window, live, carrier
        )
    except TooFewRows as error:
        result = Retrained(f"No new {auction}-price model: {error}")
    if live and not result.published and not settings.pin.get(auction.value):
        result.notes += _climb_on(live, carrier)
    if window.undated:
        result.notes.append(f"Left out {window.undated:,} rows with no timestamp or a future one.")
    in_use = window.versions() | ({live.version} if live else set())
    if pruned := prune_versions(models, auction, settings, in_use):
        result.notes.append(f"Removed old versions: {', '.join(map(str, pruned))}")
    return result


def _climb_on(live: Model, carrier: Carrier) -> list[str]:
    """A round ends on time, even if no new network is published."""
    newest = carrier.trials.rows["time"].max()
    if not (carrier.last and isinstance(newest, int) and is_due(carrier.last, newest)):
        return []
    climb = carrier.climbed(live).climb
    if climb is None or climb is carrier.last:
        return []
    published = publish_with_climb(live, climb)
    return [
        f"Published {published.folder}: the live model, in its next round.",
        *climb_summary(published),
    ]


def _attempt(run: TrainingRun, window: Window, live: Model | None, carrier: Carrier) -> Retrained:
    unseen, which = t"true", "rows"
    if live and live.manifest.latest_row:
        # A row from after its training had a wrong clock.
        unseen = t"timestamp > {min(live.manifest.latest_row, live.manifest.trained_at)}"
        which = f"rows later than those of version {live.version}"
    rows, needed = window.count(unseen), run.settings.retrain.min_rows
    if rows < needed:
        raise TooFewRows(f"too few rows. There are {rows:,} {which}, and it takes {needed:,}.")
    checks: list[Check] = []
    earlier = t"true"
    if live:
        # Twice the fewest, where there is room, since the comparison may have to drop some.
        held = max(int(rows * HELD_BACK_SHARE), min(2 * FEWEST_ROWS, rows // 2))
        earlier = t"timestamp <= {window.time_before_latest(min(held, MOST_HELD_BACK))}"
    with run.draft(window.rows(earlier), carrier) as trained:
        if live:
            run.progress("Comparing", 0, None)
            if held_back := list(window.rows(t"NOT {earlier}")):
                latest = pl.concat(held_back, how="diagonal_relaxed")
                checks = compare_with_live(trained.model, live, latest, run.settings)
            kept = f"Kept {live.folder}"
            if not checks:
                return Retrained(
                    f"{kept}: the latest rows cannot compare it with a new model. That takes "
                    f"{FEWEST_ROWS} of a media type that both know, with unsold ones among them."
                )
            if not all(check.passed for check in checks):
                return Retrained(f"{kept}: the new model is worse.", checks=checks)
        trained = run.publish(trained)
    notes = trained.summary()
    if pinned := run.settings.pin.get(run.auction.value):
        notes.append(f"Gateways stay on version {pinned} until it is unpinned.")
    return Retrained(f"Published {trained.model.folder}", trained.model, checks, notes)
