"""Ranks models that were scored on the same rows."""

from dataclasses import dataclass

from floorcast.evaluation.results import Evaluation
from floorcast.evaluation.sums import Jackknifed


@dataclass
class ModelComparison:
    training_rows: int
    # Best first, by fair log loss. Models that have none follow, by revenue.
    models: list[Evaluation]
    # How far each other model's fair log loss is above the first's.
    behind: dict[str, Jackknifed]
    # The models that the log could not train, and why.
    left_out: dict[str, str]
    format_version: int = 1


def rank(models: list[Evaluation], training_rows: int, left_out: dict[str, str]) -> ModelComparison:
    def standing(found: Evaluation) -> tuple[float, float]:
        loss, earned = found.fair_log_loss, model_revenue(found)
        return loss.value if loss else float("inf"), -earned.value if earned else 0

    best, *others = ranked = sorted(models, key=standing)
    behind = {
        each.model: gap
        for each in others
        if each.fair_log_loss
        and best.fair_log_loss
        and (gap := each.fair_log_loss.minus(best.fair_log_loss))
    }
    return ModelComparison(training_rows, ranked, behind, left_out)


def model_revenue(found: Evaluation) -> Jackknifed | None:
    return found.revenue.model if found.revenue else None
