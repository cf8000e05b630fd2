"""Which fields the rules may name, and what to tell a user who needs another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.export.prebid.lookups import LOG_COLUMNS, Host, placement_field
from floorcast.export.prebid.rule_table import BIDDER, RuleTable, column
from floorcast.ingest.prebid.ad_unit_column import COLUMN, AdUnit
from floorcast.settings import Settings
from floorcast.settings.prebid import SETTING_FOR

# Prebid Server refuses a file with more, unless its host has raised the limit.
MOST_FIELDS = 3
# The fields that each host works out by itself. A page must define any other.
BUILT_IN = {
    Host.JS: {"adUnitCode", "gptSlot", "domain", "mediaType", "size"},
    Host.SERVER: set(LOG_COLUMNS),
}


@dataclass(frozen=True)
class Fields:
    host: Host
    # The fields that the model's rules may name.
    chosen: tuple[str, ...]
    # Those, and others that the host is known to have, which serve only to keep a current floor or
    # a guardrail.
    usable: tuple[str, ...]
    # The fields that a page defined itself, in any of the log's events.
    recorded: tuple[str, ...]
    # Those that every set of rules must have, so that each cell can hold its own floors.
    of_cells: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        units: dict[str, AdUnit],
        host: Host,
        settings: Settings,
        current: RuleTable | None,
        by_bidder: bool,
        cell_columns: Sequence[str] = (),
    ) -> Self:
        """`cell_columns` are those that tell apart the cells whose floors the model holds."""
        named = {"placement": placement_field(settings), "domain": _domain_field(rows, host)}
        chosen = {named.get(field, field) for field in settings.prebid.fields}
        on_pages = [set(unit.js) - BUILT_IN[host] for unit in units.values() if host is Host.JS]
        recorded = set[str]().union(*on_pages)
        usable = set(chosen)
        of_cells = [named.get(SETTING_FOR[name], SETTING_FOR[name]) for name in cell_columns]
        if "fields" not in settings.prebid.model_fields_set:
            usable |= {"country"} if host is Host.SERVER else set()
            # Only the import knows all of an ad unit's sizes, and which fields every page has.
            if not rows[COLUMN].has_nulls():
                usable |= {"size"} | recorded.intersection(*on_pages)
        own = current.fields if current else ()
        if not current and any(unit.by_bidder for unit in units.values()):
            raise FloorcastError(
                "the current floors differ by bidder; give your floors file with --current"
            )
        if not by_bidder and any(rule.bidder for rule in settings.policy.rules):
            raise FloorcastError("a rule of the policy names a bidder, so the file needs --bidders")
        if by_bidder and BIDDER not in own:
            own = (BIDDER, *own)
        for field in own:
            _check_current_field(field, host, recorded, bool(units), settings)
        order = [*own, *(each for each in [*LOG_COLUMNS, *sorted(recorded)] if each not in own)]
        usable |= set(own) | (set(of_cells) & BUILT_IN[host])
        for name, field in zip(cell_columns, of_cells, strict=True):
            if not any(LOG_COLUMNS.get(each) == name for each in usable):
                raise FloorcastError(
                    f"the model's cells differ by {name}, which the rules cannot name. "
                    f'Add "{field}" to prebid.fields, and to the page\'s additionalSchemaFields.'
                )
        return cls(
            host,
            tuple(dict.fromkeys(each for each in order if each in chosen or each in own)),
            tuple(dict.fromkeys(each for each in order if each in usable)),
            tuple(sorted(recorded)),
            tuple(
                next(each for each in order if each in usable and LOG_COLUMNS.get(each) == name)
                for name in cell_columns
            ),
        )

    def all(self) -> tuple[str, ...]:
        """The fields that every lookup has a value for."""
        return tuple(dict.fromkeys((*self.usable, *self.recorded, BIDDER)))

    def most(self) -> int:
        """How many fields a rule may have. Prebid.js has no limit, so there the bidder is extra."""
        return MOST_FIELDS + (self.host is Host.JS and BIDDER in self.usable)

    def lacking(self, what: str, columns: Sequence[str]) -> FloorcastError:
        """The error for floors that differ by these columns, with advice on each."""
        names = [each.removeprefix(column("")) for each in columns]
        advice = " ".join(dict.fromkeys(map(self._advice, names)))
        return FloorcastError(
            f"{what} differ by {' and '.join(names)}, which the rules cannot name. {advice}"
        )

    def _advice(self, name: str) -> str:
        field = SETTING_FOR.get(name, name)
        if name not in SETTING_FOR and name not in SETTING_FOR.values():
            return f"If your floors file has a field for {name}, give it with --current."
        if not any(LOG_COLUMNS.get(each) == name for each in self.usable):
            on_page = self.host is Host.JS and field in ("country", "deviceType")
            also = ", and to the page's additionalSchemaFields" if on_page else ""
            return f'Add "{field}" to prebid.fields{also}.'
        if name == "placement_id" and self.host is Host.SERVER:
            return "Prebid Server never sees an ad unit's code: give each an ortb2Imp.ext.gpid."
        return (
            f'"{field}" is among the fields, but a file has at most {MOST_FIELDS}, and they must '
            "tell all these floors apart."
        )


def _domain_field(rows: pl.DataFrame, host: Host) -> str:
    """The Java server also matches `domain` to the publisher's, which a subdomain shares."""
    domains = {each.lower().removeprefix("www.") for each in rows["domain"].drop_nulls().unique()}
    nested = any(each.partition(".")[2] in domains for each in domains)
    return "siteDomain" if host is Host.SERVER and nested else "domain"


def _check_current_field(
    field: str, host: Host, recorded: set[str], imported: bool, settings: Settings
) -> None:
    if field not in (*LOG_COLUMNS, *recorded, BIDDER):
        script = (
            "; send events with the script that `floorcast export prebid-script` writes"
            if host is Host.JS
            else ""
        )
        raise FloorcastError(
            f"the current floors differ by {field}, and the log does not show that field{script}"
        )
    if (
        LOG_COLUMNS.get(field) == "placement_id"
        and field != placement_field(settings)
        and not imported
    ):
        raise FloorcastError(
            f"the current floors name {field}; if that is the log's placement_id, set "
            f'prebid.placement = "{field}"'
        )
