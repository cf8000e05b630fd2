"""Ad Manager and OpenRTB."""

from typing import Literal

from pydantic import Field

from floorcast.settings.logs import TimeZone
from floorcast.settings.section import AuctionName, Currency, Price, Section


class GamSettings(Section):
    # No default can be right, and a wrong zone shifts every hour of the day.
    time_zone: TimeZone | None = None
    currency: Currency | None = None
    header_orders: tuple[str, ...] | None = None
    revenue_share: float | None = Field(default=None, gt=0, le=1)
    # The publisher's own targeting keys.
    floor_key: str | None = None
    arm_key: str | None = None
    channel_key: str | None = None
    section_key: str | None = None
    placement_key: str | None = None
    # The name that bid requests give each AdUnitId.
    ad_units: dict[str, str] = Field(default_factory=dict)
    # For reports: the floor of each pricing rule or ad unit, and the names of columns.
    report_floors: dict[str, Price] = Field(default_factory=dict)
    report_columns: dict[str, str] = Field(default_factory=dict)


class OpenRtbSettings(Section):
    # For bid requests with no `at`.
    auction: AuctionName = "first"
    # Where a bid request holds these fields, as dotted paths such as "site.ext.data.section".
    fields: dict[Literal["channel", "section", "trending"], str] = Field(default_factory=dict)
