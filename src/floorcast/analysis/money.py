"""Relative changes as amounts."""

from dataclasses import dataclass

from floorcast.analysis.uplift.intervals import Change

# Prices are CPM.
IMPRESSIONS_A_PRICE = 1000


@dataclass(frozen=True)
class Amount:
    """With its 95% interval. What the log cannot tell is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> Amount:
        return Amount(*(each and each * factor for each in (self.value, self.low, self.high)))

    def centred_on(self, value: float) -> Amount:
        move = value - (self.value or 0)
        return Amount(
            value, *(None if end is None else end + move for end in (self.low, self.high))
        )


def above_control(total: float, change: Change, at_controls_rate: float) -> Amount:
    """The part of an arm's `total` that it would not have had in control.

    The total is known, and what control would have made of the same requests is total / (1 + c).
    """
    if change.estimate is None:
        return Amount()
    if change.estimate <= -1:
        return Amount(-at_controls_rate)
    value, low, high = (
        None if each is None or each <= -1 else total * each / (1 + each)
        for each in (change.estimate, change.low, change.high)
    )
    return Amount(value, low, total if high is None and low is not None else high)
