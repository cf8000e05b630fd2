"""Ad Manager and OpenRTB."""

from typing import Literal, Self

from pydantic import Field, model_validator

from floorcast.settings.logs import TimeZone
from floorcast.settings.section import AuctionName, Currency, Price, Section


class GamSettings(Section):
    """Google Ad Manager."""

    time_zone: TimeZone | None = None
    """The network's time zone, such as `"America/New_York"`. It is required for Data Transfer files
    without `TimeUsec2`, and for reports by hour. No default can be right."""
    currency: Currency | None = None
    """The network's currency. The default is the top-level `currency`."""
    header_orders: tuple[str, ...] | None = None
    """The `OrderId` of each header-bidding order, or `[]`. `import gam` requires it."""
    house_orders: tuple[str, ...] | None = None
    """The `OrderId` of each order of house ads, which serve only when no bid met the floor, or
    `[]`. `import gam` warns if it is not set."""
    header_keys: tuple[str, ...] = ()
    """Further targeting keys that hold a header bid as a CPM."""
    floor_key: str | None = None
    """Your targeting key that holds the floor."""
    arm_key: str | None = None
    """Your targeting key that holds the arm."""
    probability_key: str | None = None
    """Your targeting key that holds the answer's `floor_probability`."""
    centre_key: str | None = None
    """Your targeting key that holds the answer's `explore_centre`. Without it, explored rows cannot
    teach a model what floors earn."""
    channel_key: str | None = None
    """Your targeting key that holds the channel."""
    section_key: str | None = None
    """Your targeting key that holds the section."""
    placement_key: str | None = None
    """A targeting key that names the placement as bid requests do. The files put its values in
    lower case."""
    ad_units: dict[str, str] = Field(default_factory=dict)
    """In place of `placement_key`, those names by `AdUnitId`: `{ 21700001 = "/1234/news/top" }`."""
    report_floors: dict[str, Price] = Field(default_factory=dict)
    """For reports, the floor of each pricing rule or ad unit: `{ Video = 4.0 }`."""
    report_columns: dict[str, str] = Field(default_factory=dict)
    """For a report in another language, your names for its columns: `{ requests = "Anfragen" }`."""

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
    """OpenRTB bid requests."""

    auction: AuctionName = "first"
    """The auction of a request that has no `at`."""
    fields: dict[Literal["channel", "section", "trending"], str] = Field(default_factory=dict)
    """Where a request holds `channel`, `section` or `trending`, as a dotted path: `{ section =
    "site.ext.data.section" }`."""
