"""Prebid."""

from typing import Literal

from pydantic import Field

from floorcast.settings.section import Section

PrebidField = Literal["placement", "domain", "mediaType", "size", "deviceType", "country"]


class PrebidSettings(Section):
    # What `placement_id` is on the page.
    placement: Literal["adUnitCode", "gptSlot"] = "adUnitCode"
    # The fields that rules may use. These three need nothing of the page.
    fields: tuple[PrebidField, ...] = Field(
        default=("placement", "domain", "mediaType"), min_length=1
    )
