"""The uplift test and the brake."""

from typing import Literal

from floorcast.settings.section import Probability, Section

Covariate = Literal[
    "placement_id", "domain", "publisher_id", "country", "region", "device", "os", "browser",
    "bandwidth", "channel", "section", "trending", "page_url", "referrer", "ad_position",
    "media_type", "ad_size", "header_bids",
]  # fmt: skip


class UpliftSettings(Section):
    """The test of the model's floors against control, and the brake."""

    smallest_effect: Probability = 0.01
    """The smallest uplift that is worth waiting for a verdict on."""
    false_alarm_rate: Probability = 0.05
    """The highest chance that, in 30 days, the brake pauses an auction whose model is not
    losing."""
    adjust_for: tuple[Covariate, ...] = (
        "placement_id", "domain", "publisher_id", "country", "device", "os", "browser",
        "channel", "section", "ad_position",
    )  # fmt: skip
    """The columns whose mix the arms are adjusted for: any features but `user_id`, and
    `header_bids`. Name only those that no arm can change. Some logs take the media type and the
    size from the winning bid, and header bids may have seen the floor. `[]` turns the adjustment
    off."""
