"""Reads the floors file that a publisher has now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, Field, ValidationError

from floorcast.auction import HIGHEST_PRICE
from floorcast.errors import FloorcastError
from floorcast.export.prebid.rule_table import DECIMALS, DELIMITER, RuleTable
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.ingest.prebid.group_names import GroupName
from floorcast.openrtb.bid_request import Json, part
from floorcast.settings import Settings, describe_invalid

# These are far above what a publisher's file needs, and bound the work that a wrong one can cause.
# Each further field doubles the patterns that a lookup must try.
MOST_BYTES, MOST_RULES_READ, MOST_FIELDS_READ = 2**22, 5000, 6
# A file can have a fault in every rule, and a few of them are enough to show what is wrong.
MOST_NOTES = 5
_Price = Annotated[float, Field(ge=0, le=HIGHEST_PRICE)]


class _Schema(BaseModel):
    fields: list[str] = Field(default=[], max_length=MOST_FIELDS_READ)
    delimiter: str = Field(default=DELIMITER, min_length=1)


class _Group(BaseModel):
    """Prebid Server takes keys in any letter case, so these are in lower case."""

    layout: _Schema = Field(default=_Schema(), alias="schema")
    values: dict[str, _Price | None] = Field(default={}, max_length=MOST_RULES_READ)
    default: _Price | None = None
    currency: str = "USD"
    floormin: _Price = 0
    skiprate: float = 0
    modelversion: str | int = ""
    nofloorsignalbidders: list[str] = []


@dataclass(frozen=True)
class CurrentFloors:
    # The floors in the currency of the settings.
    table: RuleTable
    # The floors and the currency as the file had them, which the control group keeps unchanged.
    original: tuple[RuleTable, str] | None = None
    # Bidders that are held to floors without being told them.
    untold: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # Whether they come from an earlier export.
    exported: bool = False


def read_current_file(path: Path, settings: Settings) -> CurrentFloors:
    """Read a `floors` setting or its bare `data`, in schema 1 or 2, or an earlier export."""
    group = _only_group(path, _read_groups(path))
    fields, floors, notes = tuple(group.layout.fields) or ("mediaType",), {}, []
    if len(set(fields)) < len(fields):
        raise FloorcastError(f"{path}: schema.fields names a field twice")
    for rule, floor in group.values.items():
        key = tuple(rule.lower().split(group.layout.delimiter))
        if len(key) != len(fields) or any(DELIMITER in value for value in key):
            notes.append(f"{path}: left out the rule {rule!r}, which does not fit the fields.")
        else:
            floors[key] = 0.0 if floor is None else max(floor, group.floormin)
    if not floors and group.default is None:
        raise FloorcastError(
            f"{path}: holds no floors: no rule under `values` fits `schema.fields`"
        )
    default = 0.0 if group.default is None else max(group.default, group.floormin)
    floors.setdefault((ANY,) * len(fields), default)
    if group.skiprate:
        notes.append(f"{path} skips {group.skiprate:g}% of auctions, and the control group none.")
    currency = group.currency.upper()
    if (rate := settings.all_rates().get(currency)) is None:
        raise FloorcastError(
            f"{path}: {currency[:16]!r} has no rate; give its worth in {settings.currency} "
            "under [rates]"
        )
    converted = {key: round(floor * rate, DECIMALS) for key, floor in floors.items()}
    original = RuleTable(fields, floors), currency
    return CurrentFloors(
        RuleTable(fields, converted),
        original,
        tuple(group.nofloorsignalbidders),
        tuple(notes[-MOST_NOTES:]),
        GroupName.parse(str(group.modelversion)) is not None,
    )


def _read_groups(path: Path) -> list[_Group]:
    with path.open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise FloorcastError(f"{path}: a floors file may have at most {MOST_BYTES // 2**20} MB")
    try:
        whole = _lower_keys(msgspec.json.decode(content.decode("utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise FloorcastError(f"{path}: not valid JSON in UTF-8: {error}") from None
    config = _lower_keys(whole.get("floors")) or whole
    data = _lower_keys(config.get("data")) or config
    outer = {key: config[key] for key in ("floormin", "skiprate") if key in config}
    shared = _lower_keys(part(config, "enforcement")) | data | outer
    groups = data.get("modelgroups")
    try:
        return [
            _Group.model_validate(shared | _lower_keys(each))
            for each in (groups if type(groups) is list and groups else [{}])
        ]
    except ValidationError as error:
        raise FloorcastError(f"{path}: {describe_invalid(error)[:300]}") from None


def _lower_keys(value: Any) -> Json:
    found = value.items() if type(value) is dict else ()
    return {key.lower(): each for key, each in found if each is not None}


def _only_group(path: Path, groups: list[_Group]) -> _Group:
    """The group that holds the publisher's own floors."""
    names = [GroupName.parse(str(group.modelversion)) for group in groups]
    for group, name in zip(groups, names, strict=True):
        if name and name.arm in ("control", "off"):
            return group
    if any(names):
        raise FloorcastError(
            f"{path}: this export has no control group, so it does not hold your own floors; give "
            "--current the file that you had before it"
        )
    if any(
        (each.layout, each.values, each.default)
        != (groups[0].layout, groups[0].values, groups[0].default)
        for each in groups
    ):
        raise FloorcastError(
            f"{path}: its {len(groups)} model groups have different floors; keep only the one that "
            "control should be"
        )
    return groups[0]
