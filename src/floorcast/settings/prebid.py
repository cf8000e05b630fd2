"""Prebid."""

from typing import Literal

from pydantic import Field

from floorcast.settings.section import Section

PrebidField = Literal["placement", "domain", "mediaType", "size", "deviceType", "country"]

# For each column of the log that rules can match, its name in `fields`.
SETTING_FOR = {
    "placement_id": "placement", "domain": "domain", "media_type": "mediaType",
    "ad_size": "size", "device": "deviceType", "country": "country",
}  # fmt: skip
MOST_RULES = 5000


class PrebidSettings(Section):
    """Prebid's events and floors files."""

    placement: Literal["adUnitCode", "gptSlot", "gpid"] = "adUnitCode"
    """What `placement_id` is on the page."""
    fields: tuple[PrebidField, ...] = Field(
        default=("placement", "domain", "mediaType"), min_length=1
    )
    """The model's rules each name up to three of these. The default ones need nothing of the page.
    While this is left unset, any field that the host is known to have may also serve to keep a
    current floor or a guardrail."""
    max_rules: int = Field(default=100, ge=1, le=MOST_RULES)
    """The most rules in each group. A longer `--current` file raises it. At 100 the file is under
    60 KB, which every host takes. Prebid Server drops a larger one, unless its host has raised the
    limit. While this is left unset, a file for Prebid.js may have 300 with floors by bidder, and
    more if its cells and bidders need them."""
