"""A sample of recent traffic, with each row's values as Prebid's rules would see them."""

from collections.abc import Iterable

import polars as pl
import pycountry

from floorcast.errors import FloorcastError
from floorcast.features.synonyms import canonical
from floorcast.integrations.prebid.floors_file import ANY, DELIMITER
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import FEATURE_COLUMNS, with_absent
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS

SAMPLE_ROWS = 50_000
# Rarer values of a field could not earn one of the few rules, and are left to its wildcard.
COMMONEST_VALUES = 500
LONGEST_VALUE = 200
# In their order of precedence in the file.
FIELD_COLUMNS = {
    "placement": "placement_id", "domain": "domain", "mediaType": "media_type",
    "size": "ad_size", "deviceType": "device", "country": "country",
}  # fmt: skip
KEPT = ("timestamp", *FEATURE_COLUMNS, "floor", "current_floor", "arm")


def sample_traffic(log: Iterable[pl.DataFrame], settings: Settings) -> pl.DataFrame:
    """An even sample of the logs, then rows that are not `real`.

    Those stand for traffic that the logs lack: one for each guardrail rule and one with no fields.
    A floor is set before the header bids come, so they are no part of any row.
    """
    sample = EvenSample(SAMPLE_ROWS)
    for chunk in log:
        if "demand" in chunk and (chunk["demand"] == "exchange").any():
            raise FloorcastError(
                "the log describes the exchange's bids, and Prebid floors apply to header bidders; "
                "use a log from `floorcast import prebid`"
            )
        sample.add(with_absent(chunk, *KEPT).select(KEPT))
    rules = [rule.model_dump(include=set(RULE_FIELDS)) for rule in settings.policy.rules]
    unseen = pl.DataFrame(
        [dict.fromkeys(RULE_FIELDS), *rules], dict.fromkeys(RULE_FIELDS, pl.String)
    )
    parts = [
        sample.rows().with_columns(real=True),
        unseen.with_columns(real=False),
    ]
    traffic = _with_fields(pl.concat(parts, how="diagonal"), settings)

    # One file cannot follow a floor that changes by the request, so each cell takes its median.
    cell = [f"prebid_{field}" for field in settings.prebid.fields]
    usual = pl.when(~pl.col("arm").is_in(["control", "explore"]).fill_null(False)).then("floor")
    return traffic.with_columns(
        current_floor=pl.col("current_floor").quantile(0.5, "lower").over(cell),
        usual_floor=usual.quantile(0.5, "lower").over(cell),
    ).drop("floor", "arm")


def _with_fields(traffic: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add a column `prebid_<field>` for each field: `*` where no rule can name the value."""
    for field in settings.prebid.fields:
        column = FIELD_COLUMNS[field]
        values = traffic[column].str.strip_chars().str.to_lowercase().fill_null("")
        if field == "domain":
            # Prebid.js matches the page's host as it stands, where the log has dropped its `www.`.
            hosts = traffic["page_url"].str.to_lowercase().str.extract(r"^(?:\w+://)?([^/?#:]+)")
            values = hosts.zip_with((hosts == "www." + values).fill_null(False), values)
        counts = values.rename("value").value_counts().sort("count", "value", descending=True)
        named = {*counts["value"].head(COMMONEST_VALUES), *values.filter(~traffic["real"])}
        spelled = {value: _spell(field, canonical(column, value)) for value in named}
        values = values.replace_strict(spelled, default=ANY)
        traffic = traffic.with_columns(values.alias(f"prebid_{field}"))
    return traffic


def _spell(field: str, value: str) -> str:
    if field == "country":
        country = pycountry.countries.get(alpha_2=value)
        return country.alpha_3.lower() if country else ANY
    if field == "deviceType":
        return {"mobile": "phone", "tablet": "tablet", "desktop": "desktop"}.get(value, ANY)
    usable = 0 < len(value) <= LONGEST_VALUE and DELIMITER not in value and ANY not in value
    return value if usable else ANY
