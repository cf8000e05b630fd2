"""The values that Prebid looks a floor up by, as the page or the server spells them.

A row has a lookup for each of its formats. Where the log does not say how a value is spelled, it
has one for each spelling, and each takes a `share` of the row.
"""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache

import msgspec
import polars as pl
import pycountry

from floorcast.errors import FloorcastError
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, DELIMITER, RuleTable, column
from floorcast.features.synonyms import canonical
from floorcast.ingest.prebid.ad_unit_column import ANY, COLUMN, AdUnit
from floorcast.settings import Settings

# A longer value is junk, and would take the room of several rules.
LONGEST_VALUE = 200
# Time and memory grow with rows times bidders, so the sample shrinks to about this many of those.
# It keeps enough rows to show the common ad units, however many bidders there are.
BIDDER_LOOKUPS, FEWEST_ROWS = 100_000, 2000
# The log's column for each field that it has one for, in their order of precedence in a file.
LOG_COLUMNS = {
    "adUnitCode": "placement_id", "gptSlot": "placement_id", "domain": "domain",
    "siteDomain": "domain", "bundle": "domain", "mediaType": "media_type", "size": "ad_size",
    "deviceType": "device", "country": "country",
}  # fmt: skip
# The fields in which the formats of one ad unit differ.
FORMAT_FIELDS = ("mediaType", "size")
# The import records one value for both of these fields, under the second name.
RECORDED_AS = {"siteDomain": "domain"}


class Host(StrEnum):
    """What applies the floors."""

    JS = "js"
    SERVER = "server"


def placement_field(settings: Settings) -> str:
    return "gptSlot" if settings.prebid.placement == "gptSlot" else "adUnitCode"


def ad_units_of(rows: pl.DataFrame) -> dict[str, AdUnit]:
    """Decode each distinct ad unit that `import prebid` wrote in its own column of the log."""
    decode = msgspec.json.Decoder(AdUnit).decode
    try:
        return {each: decode(each) for each in rows[COLUMN].drop_nulls().unique()}
    except msgspec.DecodeError as error:
        raise FloorcastError(
            f"the log's {COLUMN} column is not as `import prebid` wrote it: {error}"
        ) from None


def spellings(field: str, value: str | None, host: Host) -> list[str]:
    """All the ways in which a value of the log may reach the host."""
    value = canonical(LOG_COLUMNS.get(field, ""), value or "")
    if not value:
        return [ANY]
    if field == "country":
        # OpenRTB has three letters, and a page's own field may have two.
        country = pycountry.countries.get(alpha_2=value)
        codes = [country.alpha_3.lower()] if country else []
        return codes if codes and host is Host.SERVER else [*codes, as_rule_value(value)]
    if field == "deviceType" and value == "mobile":
        return ["phone"] if host is Host.SERVER else ["phone", "mobile"]
    if field == "deviceType" and host is Host.SERVER and value not in ("tablet", "desktop"):
        return [ANY]
    if field == "mediaType" and value == "video" and host is Host.SERVER:
        return ["video", "video-outstream"]
    if field in ("domain", "siteDomain"):
        bare = as_rule_value(value.removeprefix("www."))
        return [bare] if host is Host.SERVER or bare == ANY else [bare, f"www.{bare}"]
    return [as_rule_value(value)]


def as_rule_value(value: str) -> str:
    """The value as a rule names it, or `*` if no rule can."""
    fits = 0 < len(value) <= LONGEST_VALUE and DELIMITER not in value and ANY not in value
    return value.lower() if fits else ANY


def make_lookups(
    rows: pl.DataFrame,
    units: dict[str, AdUnit],
    fields: Sequence[str],
    host: Host,
    settings: Settings,
    current: RuleTable | None,
) -> pl.DataFrame:
    """Each row's lookups, with a `format` number, its `stated` floor, a `share` and their values.

    `media_type` is that of the format. If the `current` rules use a spelling, the host does too.
    """
    formats = _formats(units, fields, host, settings)
    lookups = (
        rows.drop("bids")
        .join(formats, COLUMN, how="left", maintain_order="left_right")
        .with_columns(
            pl.col("format").fill_null(0),
            media_type=pl.coalesce("format_media_type", "media_type"),
            share=1.0,
        )
    )
    for field in fields:
        name, used = column(field), current.values_of(field) if current else set()
        ways = lookups[name].fill_null(_guesses(lookups, field, host, used))
        lookups = lookups.with_columns(ways, share=pl.col("share") / ways.list.len()).explode(name)
    return lookups.drop("format_media_type", COLUMN)


def for_each_bidder(
    rows: pl.DataFrame, lookups: pl.DataFrame, bidders: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Thin the rows, and repeat their real lookups for each bidder and once for all the others."""
    if not bidders:
        return rows, lookups
    every = math.ceil(rows.height / max(BIDDER_LOOKUPS // (len(bidders) + 1), FEWEST_ROWS))
    kept, renumbered = pl.col("row") % every == 0, pl.col("row") // every
    names = pl.DataFrame({column(BIDDER): [ANY, *bidders]})
    real = lookups.filter(pl.col("real") & kept).with_columns(renumbered).drop(column(BIDDER))
    parts = [real.join(names, how="cross"), lookups.filter(~pl.col("real"))]
    return rows.filter(kept).with_columns(renumbered), pl.concat(parts, how="diagonal")


def _guesses(lookups: pl.DataFrame, field: str, host: Host, used: set[str]) -> pl.Series:
    """Each lookup's possible spellings, from the log's own columns."""
    if field not in LOG_COLUMNS:
        return pl.Series([[ANY]]).new_from_index(0, lookups.height)
    values, table = lookups[LOG_COLUMNS[field]].fill_null(""), {}
    for value in values.unique():
        ways = spellings(field, value, host)
        table[value] = [way for way in ways if way in used] or ways
    if field == "domain" and host is Host.JS:
        # Prebid.js matches the page's host as it stands, where the log has dropped its `www.`.
        hosts = lookups["page_url"].str.to_lowercase().str.extract(r"^(?:\w+://)?([^/?#:]+)")
        bare = values.str.to_lowercase().str.strip_prefix("www.")
        known = (hosts.str.strip_prefix("www.") == bare).fill_null(False)
        values = ("//" + hosts).zip_with(known, values)
        table |= {f"//{each}": [as_rule_value(each)] for each in hosts.filter(known).unique()}
    return values.replace_strict(table, return_dtype=pl.List(pl.String))


def _formats(
    units: dict[str, AdUnit], fields: Sequence[str], host: Host, settings: Settings
) -> pl.DataFrame:
    """A row for each format of each ad unit. A field is null where the import did not know it."""
    found, rates = [], settings.all_rates()
    for source, unit in units.items():
        if unit.currency not in rates:
            raise FloorcastError(
                f"the log was imported in {unit.currency[:16]!r}; give its worth in "
                f"{settings.currency} under [rates]"
            )
        sent = unit.js if host is Host.JS else unit.server
        formats = unit.formats if host is Host.JS else _as_the_server_sees(unit)
        for number, (media_type, size, floor) in enumerate(formats):
            values: dict[str, str | None] = {**sent, "mediaType": media_type, "size": size}
            if host is Host.SERVER and media_type == "video":
                values["mediaType"] = sent.get("video")
            found.append((
                source,
                number,
                None if media_type == ANY else media_type,
                None if floor is None else round(floor * rates[unit.currency], DECIMALS),
                *(_as_sent(f, values.get(RECORDED_AS.get(f, f)), host) for f in fields),
            ))  # fmt: skip
    schema = {COLUMN: pl.String, "format": pl.Int64, "format_media_type": pl.String}
    lists = {column(field): pl.List(pl.String) for field in fields}
    return pl.DataFrame(found, {**schema, "stated": pl.Float64, **lists}, orient="row")


@lru_cache(maxsize=20_000)
def _as_sent(field: str, value: str | None, host: Host) -> list[str] | None:
    if value is None:
        return None
    # The Java server turns two letters into three, and the Go one takes them as they are.
    also = spellings(field, value, host) if (field, host) == ("country", Host.SERVER) else []
    return list(dict.fromkeys([as_rule_value(value), *map(as_rule_value, also)]))


def _as_the_server_sees(unit: AdUnit) -> Iterable[tuple[str, str, float | None]]:
    """The server sets one floor for an impression, and several types or sizes match only `*`."""
    media_types, sizes, floors = zip(*unit.formats, strict=True)
    lowest = min((floor for floor in floors if floor is not None), default=None)
    media_type = media_types[0] if len(set(media_types)) == 1 else ANY
    return [(media_type, sizes[0] if len(sizes) == 1 else ANY, lowest)]
