"""The uplift test and the brake."""

from floorcast.settings.section import Probability, Section


class UpliftSettings(Section):
    # The smallest change in revenue that is worth waiting for a verdict on.
    smallest_effect: Probability = 0.01
    # The highest chance that, in 30 days, the brake pauses a model that is not losing.
    false_alarm_rate: Probability = 0.05
