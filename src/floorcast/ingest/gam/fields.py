"""Describes the impressions of Ad Manager Data Transfer rows in the log's columns."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from floorcast.features.synonyms import canonical
from floorcast.openrtb.spellings import host, largest_size, product_name, region_code
from floorcast.settings.integrations import GamSettings

DESCRIBING = (
    "UserId", "AdUnitId", "RefererURL", "MobileAppId", "DeviceCategory", "OS", "Browser",
    "BandWidth", "Country", "Region", "RequestedAdUnitSizes", "VideoPosition", "KeyPart",
)  # fmt: skip
# CustomTargeting after a semicolon, so that the first key starts like the others.
TARGETING = "_targeting"
# Those of Media.net and Criteo, which bid outside Prebid.
BID_KEYS = ("mnetbidprice", "crt_pb")
# What Data Transfer writes in a column that does not apply.
ABSENT = ["", "0", "null", "Null", "NULL"]


def targeted(key: str | None) -> pl.Expr:
    """The first value of a targeting key, in whatever letter case."""
    if key is None:
        return pl.lit(None, pl.String)
    pair = pl.col(TARGETING).str.extract(f"(?i:;{pl.escape_regex(key)}=)[^;]*", 0)
    return pair.str.slice(len(key) + 2)


def header_bids(table: pl.DataFrame, gam: GamSettings) -> pl.Series:
    """Each bidder's own key, and Prebid's best bid, `hb_pb`, if it is not among them."""
    own_keys = "|".join(pl.escape_regex(key.lower()) for key in (*BID_KEYS, *gam.header_keys))
    pair = f";(?:hb_pb[_=]|(?:{own_keys})=)[^;]*"
    pairs = (
        table.lazy()
        .select(pair=pl.col(TARGETING).str.to_lowercase().str.extract_all(pair))
        .with_row_index()
        .explode("pair")
        .select(
            "index",
            best=pl.col("pair").str.starts_with(";hb_pb="),
            bid=pl.col("pair").str.splitn("=", 2).struct[1].cast(pl.Float64, strict=False),
        )
        .filter(pl.col("bid").is_finite() & (pl.col("bid") > 0))
        .with_columns(own=pl.when(~pl.col("best")).then("bid"))
        .filter(~pl.col("best") | (pl.col("bid") > pl.col("own").max().over("index").fill_null(0)))
        .group_by("index")
        .agg("bid")
    )
    rows = table.lazy().select(index=pl.int_range(pl.len(), dtype=pl.UInt32))
    return rows.join(pairs, on="index", how="left", maintain_order="left").collect()["bid"]


def keys_like_bids(table: pl.DataFrame) -> list[str]:
    """The targeting keys whose values look like prices, once for each row that has them."""
    pairs = table[TARGETING].str.extract_all(r";[^;=]{1,40}=\d+\.\d+").explode().drop_nulls()
    return pairs.str.extract(";(.*)=").str.to_lowercase().to_list()


def describe(table: pl.DataFrame, gam: GamSettings) -> pl.DataFrame:
    """The feature columns, and the arm."""

    def stated(name: str) -> pl.Expr:
        return pl.when(~pl.col(name).is_in(ABSENT)).then(name)

    url = stated("RefererURL")
    table = table.with_columns(
        site=url.str.extract("^(?:[^/]*//)?[^/?#]*", 0),
        area=pl.col("Country") + "\n" + pl.col("Region"),
    )

    def each(name: str, spell: Callable[[str], str]) -> pl.Expr:
        return pl.lit(spelled(table[name], spell))

    sizes = pl.col("RequestedAdUnitSizes")
    video = stated("VideoPosition").is_not_null() | sizes.str.ends_with("v")
    return table.select(
        user_id=stated("UserId"),
        country=each("Country", partial(canonical, "country")),
        region=each("area", lambda area: region_code(*area.split("\n", 1))),
        os=each("OS", partial(product_name, "os")),
        browser=each("Browser", partial(product_name, "browser")),
        device=each("DeviceCategory", partial(canonical, "device")),
        bandwidth=each("BandWidth", partial(canonical, "bandwidth")),
        domain=pl.coalesce(stated("MobileAppId"), each("site", host)),
        page_url=url,
        channel=targeted(gam.channel_key),
        section=targeted(gam.section_key),
        placement_id=pl.coalesce(
            targeted(gam.placement_key), each("AdUnitId", lambda unit: gam.ad_units.get(unit, unit))
        ),
        media_type=pl.when(video).then(pl.lit("video")).otherwise(pl.lit("banner")),
        ad_size=each("RequestedAdUnitSizes", largest_of),
        arm=targeted(gam.arm_key),
    )


def spelled(cells: pl.Series, spell: Callable[[str], str]) -> pl.Series:
    """For columns with few distinct values, each of which is spelled once."""
    values = cells.drop_nulls().unique()
    spellings = [spell(value) or None if value not in ABSENT else None for value in values]
    if values.is_empty():
        return cells
    return cells.replace_strict(values, pl.Series(spellings, dtype=pl.String), default=None)


def largest_of(sizes: str) -> str:
    found = re.findall(r"(\d{1,6})\s*[xX]\s*(\d{1,6})", sizes)
    return largest_size((int(width), int(height)) for width, height in found)
