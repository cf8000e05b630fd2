"""The results of scoring a model, and why any are missing. `--json` prints them as they are."""

from dataclasses import dataclass

from floorcast.auction import Auction, looks_like_wins_only
from floorcast.evaluation.bidders import Bidder
from floorcast.evaluation.calibration import Calibration
from floorcast.evaluation.forecasts import ForecastScores
from floorcast.evaluation.placements import PlacementCurves
from floorcast.evaluation.revenue import Revenue
from floorcast.evaluation.risks import RiskScores
from floorcast.evaluation.sums import Jackknifed

# Fewer rows than this may all have sold by chance.
WINS_ONLY_ROWS = 200
AGAINST_CURRENT = "Revenue against the current floors"


@dataclass
class RowCounts:
    rows: int = 0
    with_outcomes: int = 0
    sold: int = 0
    with_floors: int = 0
    with_true_bids: int = 0
    # Of a media type that the model has not seen. They are in no other count and no figure.
    unfamiliar: int = 0
    # With a floor for each bidder. They count only towards revenue and the bidders' own figures.
    by_bidder: int = 0
    # Earlier than the last row that the model was trained on.
    before_training_ended: int = 0

    @property
    def wins_only(self) -> bool:
        censored = self.with_floors and not self.with_true_bids and self.rows >= WINS_ONLY_ROWS
        return bool(censored) and looks_like_wins_only(self.sold, self.rows)


@dataclass
class Evaluation:
    """What is None or empty is not identified, and `missing` says why."""

    model: str
    version: str
    auction: Auction
    currency: str
    # The model expects bidders to raise their bids to meet a floor. Replayed bids cannot.
    expects_response: bool
    counts: RowCounts
    fair_log_loss: Jackknifed | None
    # The mean over the risks.
    pinball_loss: Jackknifed | None
    forecasts: list[ForecastScores]
    calibration: Calibration | None
    risks: list[RiskScores]
    revenue: Revenue | None
    placements: list[PlacementCurves]
    missing: dict[str, str]
    bidders: list[Bidder]
    format_version: int = 1


def why_missing(found: Evaluation, supports_revenue: bool) -> dict[str, str]:
    """The reason for each kind of figure that is absent."""
    if found.counts.wins_only:
        return {
            "Every figure about failures and revenue": "the log has floors but almost no unsold "
            "rows, so it seems to hold wins alone. Log unsold impressions too."
        }
    missing = {}
    if not found.risks:
        missing["Failure rates and their scores"] = "the model gives a floor and no forecast."
    elif not found.forecasts:
        missing["Log loss, accuracy and C-index"] = "the log has true bids but no outcomes."
    elif not any(each.header_bid_rows for each in found.forecasts):
        missing["Scores on header-bid rows"] = "the log has no header bids."
    if found.risks and not found.pinball_loss:
        missing[
            "Pinball loss, exact failure rates at each risk, and coverage of all impressions"
        ] = "the log hides some top bids. It takes true_top_bid, or top_bid on every row."
    if found.risks and not found.risks[0].sold_impressions:
        missing["Coverage of sold impressions"] = "the log shows no sales with their top bids."
    if not (found.revenue and found.revenue.against_current):
        missing[AGAINST_CURRENT] = (
            "this log cannot tell. It takes a current_floor, and some hundreds of rows whose arm "
            "is explore and whose floors were drawn at random."
            if supports_revenue
            else "that takes explored rows and, for this model, a risk under [policy]."
        )
    if found.revenue is None or found.auction is Auction.FIRST:
        return missing
    if not supports_revenue:
        missing["Revenue of the model's floors"] = "the model cannot tell what a floor earns."
    elif not found.revenue.model:
        missing["Revenue of the model's floors"] = (
            "the log hides the bids below its floors, so only raising them can be replayed."
            if found.revenue.model_raising_only
            else "a replay needs the top and the second bid, and the log does not show both. Log "
            "top_bid, or run the control arm and `floorcast uplift`."
        )
    if not found.revenue.no_floor:
        missing["Revenue with no floor or one floor"] = "the log hides some of the top two bids."
    if not found.revenue.logged_floors:
        missing["Revenue of the logged floors"] = "the rows with true bids have no outcomes."
    return missing
