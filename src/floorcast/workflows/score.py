"""Gives each row of a file its floor, from a models folder or from a running gateway."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.ingest.reader import read_impressions
from floorcast.ingest.skipped import Skipped
from floorcast.logs.chunks import one_ahead
from floorcast.logs.files import find_inputs
from floorcast.logs.writer import write_table
from floorcast.model_store.model import load_latest
from floorcast.model_store.pause import paused_traffic
from floorcast.model_store.versions import require_models_folder
from floorcast.pricing.pricer import Pricer
from floorcast.progress import Progress, counted
from floorcast.settings import Settings

PriceRows = Callable[[pl.DataFrame], pl.DataFrame]

# What to do about each reason that leaves the model's own choice unused.
ADVICE = {
    "no_model": "there is no model for this auction. Train one, or check --auction.",
    "no_evidence": (
        "the training log cannot tell that another floor earns more. Train on more rows whose "
        "floors were explored."
    ),
    "unfamiliar": "the model has not seen their media type. Train on a log that has it.",
    "off": "the off switch is set. Remove `off` from [policy] in the settings.",
    "paused": "the brake has paused the model. See why with `floorcast uplift`, then `resume`.",
    "shadow": "shadow mode is on. The model's floors are in the shadow_floor column.",
}


def local_pricer(
    models: Path, settings: Settings, auction: Auction, on_skip: Callable[[ModelError], None]
) -> Pricer:
    """Prices as a gateway on this folder would, before any outcome is reported."""
    require_models_folder(models)
    model = load_latest(models, auction, settings, on_skip)
    return Pricer(settings, {auction: model}, paused_traffic(models))


def score(
    file: Path,
    out: Path,
    price: PriceRows,
    settings: Settings,
    progress: Progress,
    skipped: Skipped | None = None,
) -> Counter[str]:
    """Write each row of `file` with its answer, and count the reasons."""
    files, unused = find_inputs([file], out), []
    if all(each.soft_floor_quantile is None for each in (settings.policy, *settings.policy.rules)):
        unused.append("recommended_soft_floor")
    if not settings.experiment.shadow:
        unused.append("shadow_floor")
    reasons: Counter[str] = Counter()

    def scored() -> Iterator[pl.DataFrame]:
        for chunk in one_ahead(read_impressions(files, settings, skipped or Skipped())):
            answers = price(chunk).drop(unused)
            reasons.update(dict(answers["reason"].value_counts().iter_rows()))
            yield answers.select(*chunk.drop(answers.columns, strict=False), pl.all())

    write_table(counted(one_ahead(scored()), progress, "Scoring"), out)
    return reasons


def fallback_advice(reasons: Counter[str]) -> str | None:
    """Why most rows got the fallback floor and what to do, if most did."""
    fallbacks = Counter({reason: reasons[reason] for reason in ADVICE})
    if fallbacks.total() <= reasons.total() / 2:
        return None
    ((commonest, _),) = fallbacks.most_common(1)
    share = fallbacks.total() / reasons.total()
    return f"{share:.0%} of the rows got the fallback floor: {ADVICE[commonest]}"
