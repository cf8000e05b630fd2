"""Ad Manager and OpenRTB."""

from typing import Literal, Self

from pydantic import Field, model_validator

from floorcast.settings.logs import TimeZone
from floorcast.settings.section import AuctionName, Currency, Price, Section


class GamSettings(Section):
    # No default can be right, and a wrong zone shifts every hour of the day.
    time_zone: TimeZone | None = None
    currency: Currency | None = None
    header_orders: tuple[str, ...] | None = None
    house_orders: tuple[str, ...] | None = None
    # Targeting keys that hold a header bid, besides the usual ones.
    header_keys: tuple[str, ...] = ()
    # The publisher's own targeting keys.
    floor_key: str | None = None
    arm_key: str | None = None
    probability_key: str | None = None
    channel_key: str | None = None
    section_key: str | None = None
    placement_key: str | None = None
    # The name that bid requests give each AdUnitId.
    ad_units: dict[str, str] = Field(default_factory=dict)
    # For reports: the floor of each pricing rule or ad unit, and the names of columns.
    report_floors: dict[str, Price] = Field(default_factory=dict)
    report_columns: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _has_no_revenue_share(cls, given: object) -> object:
        if isinstance(given, dict) and "revenue_share" in given:
            raise ValueError(
                "remove revenue_share: Ad Manager compares net bids with floors, so prices now "
                "stay net. Import again any log that was made with it"
            )
        return given

    @model_validator(mode="after")
    def _orders_are_of_one_kind(self) -> Self:
        if both := set(self.header_orders or ()) & set(self.house_orders or ()):
            raise ValueError(f"order {min(both)} is in both header_orders and house_orders")
        return self


class OpenRtbSettings(Section):
    # For bid requests with no `at`.
    auction: AuctionName = "first"
    # Where a bid request holds these fields, as dotted paths such as "site.ext.data.section".
    fields: dict[Literal["channel", "section", "trending"], str] = Field(default_factory=dict)
