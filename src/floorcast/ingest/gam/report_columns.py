"""The columns of Ad Manager's report downloads, under the names of its pages and of its API."""

import re
from collections.abc import Iterable
from pathlib import Path

from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import WantedColumns, bare
from floorcast.ingest.spellings.prices import SIGNS
from floorcast.settings.integrations import GamSettings

# For each column, its names in order of preference.
DIMENSIONS = {
    "date": "date|day",
    "hour": "hour",
    "ad_unit": "ad unit all levels|ad unit|ad unit name|ad unit code|ad unit top level|placement",
    "ad_unit_id": "ad unit id",
    "domain": "app id|mobile app resolved id|domain|site|site name",
    "country": "country|country name|country code",
    "region": "region|region name",
    "device": "device category|device category name",
    "os": "operating system category|operating system|operating system name",
    "browser": "browser category|browser|browser name",
    "ad_size": "requested ad sizes",
    "key_values": "key values|custom criteria",
    "pricing_rule": "pricing rule|unified pricing rule|pricing rule name|unified pricing rule name",
    "floor": "floor|floor price",
    "arm": "arm",
    "channel": "",
    "section": "",
    "unfilled": "unfilled impressions|total inventory level unfilled impressions",
}
# The same metrics for the exchange alone, for all demand, and in reports that do not say which.
METRICS = {
    "requests": (
        "ad exchange ad requests|ad exchange total requests|ad exchange requests",
        "total ad requests",
        "ad requests|requests",
    ),
    "matched": (
        "ad exchange responses served|ad exchange matched requests",
        "total responses served",
        "matched requests|responses served",
    ),
    "impressions": (
        "ad exchange impressions|ad exchange line item level impressions",
        "total impressions|total line item level impressions",
        "ad impressions|impressions",
    ),
    "revenue": (
        "ad exchange revenue|ad exchange line item level revenue|ad exchange estimated revenue",
        "total revenue|total cpm cpc cpd and vcpm revenue|total cpm and cpc revenue|"
        "total line item level all revenue|total line item level cpm and cpc revenue",
        "estimated revenue|revenue",
    ),
    "ecpm": (
        "ad exchange average ecpm|ad exchange line item level average ecpm",
        "total average ecpm",
        "ad ecpm|average ecpm|ecpm",
    ),
}
API_PREFIX = re.compile(r"^\s*(Dimension|DimensionAttribute|Column)\.")
CURRENCY_SUFFIX = re.compile(r"\(([A-Z]{3}|[A-Z]{0,2}[^\w\s%()])\)\s*$")


def _plain(name: str) -> str:
    return bare(CURRENCY_SUFFIX.sub("", API_PREFIX.sub("", name)))


class ReportColumns(WantedColumns):
    """For one file. Once it is opened, `found` has the file's own name for each column."""

    def __init__(self, gam: GamSettings) -> None:
        super().__init__([*DIMENSIONS, *METRICS])
        if unknown := sorted(gam.report_columns.keys() - {*self.names}):
            raise FloorcastError(
                f"gam.report_columns.{unknown[0]}: expected one of {', '.join(self.names)}"
            )
        # A targeting key that is a custom dimension has a column of its own.
        keys = {
            name: getattr(gam, f"{name}_key") for name in ("floor", "arm", "channel", "section")
        }
        self._own = {name: key for name, key in keys.items() if key} | gam.report_columns
        self.found: dict[str, str] = {}

    def count_in(self, header: Iterable[str]) -> int:
        return len(self._positions(list(header)))

    def locate(self, path: Path, header: list[str]) -> dict[str, int]:
        positions = self._positions(header)
        if not _has_sales(positions):
            raise FloorcastError(
                f"{path}: a report needs impressions and revenue, such as Ad Exchange impressions "
                f"and Ad Exchange revenue, but its columns are {', '.join(header)[:200]!r}. "
                "Download it as CSV in English, or give your names under [gam.report_columns]"
            )
        self.found = {name: header[at].strip() for name, at in positions.items()}
        return positions

    def currency(self, path: Path, configured: str) -> str:
        """The one in the name of the revenue column, or else the `configured` one."""
        suffix = CURRENCY_SUFFIX.search(self.money)
        sign = suffix[1] if suffix else configured
        known = [sign] if sign.isalpha() else SIGNS.get(sign, SIGNS.get(sign[-1], "")).split()
        if sign[1:] and sign not in SIGNS and not sign.isalpha():
            known = [code for code in known if code.startswith(sign[:-1])]
        if configured in known or not known:
            return configured
        if len(known) > 1:
            raise FloorcastError(f"{path}: {self.money} is not in {configured}; set gam.currency")
        return known[0]

    @property
    def money(self) -> str:
        return self.found.get("revenue") or self.found["ecpm"]

    def _positions(self, header: list[str]) -> dict[str, int]:
        plain = [_plain(name) for name in header]

        def find(spellings: dict[str, str]) -> dict[str, int]:
            found = {}
            for name, usual in spellings.items():
                names = map(_plain, [self._own.get(name, ""), *usual.split("|")])
                if theirs := next((each for each in names if each and each in plain), None):
                    found[name] = plain.index(theirs)
            return found

        kinds = [find({name: each[kind] for name, each in METRICS.items()}) for kind in range(3)]
        metrics = max(kinds, key=lambda kind: (_has_sales(kind), "requests" in kind))
        dimensions = find(DIMENSIONS)
        if "requests" in metrics:
            dimensions.pop("unfilled", None)
        elif "unfilled" not in dimensions:
            metrics |= find({"requests": "|".join(METRICS["requests"])})
        return dimensions | metrics


def _has_sales(columns: dict[str, int]) -> bool:
    return "impressions" in columns and ("revenue" in columns or "ecpm" in columns)
