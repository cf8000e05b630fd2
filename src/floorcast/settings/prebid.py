"""Prebid."""

from typing import Literal

from pydantic import Field

from floorcast.settings.section import Section

PrebidField = Literal["placement", "domain", "mediaType", "size", "deviceType", "country"]


class PrebidSettings(Section):
    # What `placement_id` is on the page.
    placement: Literal["adUnitCode", "gptSlot", "gpid"] = "adUnitCode"
    # The fields that rules may use. These three need nothing of the page.
    fields: tuple[PrebidField, ...] = Field(
        default=("placement", "domain", "mediaType"), min_length=1
    )
    # For each group. Prebid Server drops a larger one, unless its host has raised the limit.
    max_rules: int = Field(default=100, ge=1, le=5000)
