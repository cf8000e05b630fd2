"""What an audit found. Amounts are money, for the rows that were audited."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from floorcast.analysis.audit.planning import Plan
from floorcast.analysis.span import Span
from floorcast.measurement.habits import Habits


@dataclass(frozen=True)
class SegmentFigures:
    value: str
    requests: int
    fill_rate: float
    mean_floor: float
    revenue: float
    # What the bids that the log shows below their floors offered, beyond what was earned.
    turned_away: float
    # The same for bids that it does not show. None where it does show them, or cannot tell.
    turned_away_estimate: float | None
    # If every auction had had a bid just under its floor.
    turned_away_at_most: float
    # The share of first-price sales within 10% of the floor, and the share to expect.
    near_floor: float | None
    near_floor_expected: float | None
    crowded: bool
    # That of the sales that crowd at the floor, or in second price, that the floor priced.
    revenue_at_floor: float

    @property
    def likely_turned_away(self) -> float:
        return max(self.turned_away, self.turned_away_estimate or 0)


@dataclass(frozen=True)
class Bidder:
    name: str
    asked: int
    bids: int
    below_floor: int
    revenue: float
    turned_away: float
    near_floor: float | None
    near_floor_expected: float | None
    follows_floor: Literal["seems to", "no sign", "cannot tell"]
    habits: Habits | None = None


@dataclass(frozen=True)
class Audit:
    currency: str
    span: Span | None
    # The whole log's requests over those audited, which leave out explored floors.
    scale: float
    # How the money that floors turn away is known.
    evidence: Literal["bids", "estimate", "ceiling"]
    second_price_share: float
    header_alone: bool
    averaged: bool
    overall: SegmentFigures
    # Those that turn away most come first.
    segments: dict[str, list[SegmentFigures]]
    bidders: list[Bidder]
    plan: Plan | None

    @property
    def to_month(self) -> float | None:
        """Turns an amount into that of all the traffic in 30 days."""
        return self.span.a_month(self.scale) if self.span else None

    def as_json(self) -> dict[str, Any]:
        return {
            "currency": self.currency,
            "period": self.span and self.span.as_json(),
            "to_month": self.to_month,
            "evidence": self.evidence,
            "overall": {key: each for key, each in vars(self.overall).items() if key != "value"},
            "segments": [
                {"column": column} | vars(segment)
                for column, segments in self.segments.items()
                for segment in segments
            ],
            "bidders": [asdict(bidder) for bidder in self.bidders],
            "test": self.plan and asdict(self.plan) | {"settings": self.plan.settings_file()},
        }
