"""Asks the policy what it allows of a lookup, for any one bidder."""

import polars as pl

from floorcast.auction import Auction
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS, PolicySettings, Rule

UNLIMITED = 1e9
# Asked for this risk, the policy answers with `max_risk` wherever there is one.
ANY_RISK = 1 - 1e-9
# What must be the same for all lookups that the rules cannot tell apart.
LIMITS = ("fallback", "lowest", "highest", "max_risk", "ladder")


def bidder_of(rule: Rule) -> str | None:
    return rule.bidder and rule.bidder.strip().lower()


def settings_for(settings: Settings, bidder: str) -> Settings:
    """Under these, an impression's single floor has the guardrails of this bidder's own."""
    overall, rules = settings.policy, list[Rule]()
    for rule in settings.policy.rules:
        if bidder_of(rule) not in (None, bidder):
            continue
        if any(getattr(rule, field) is not None for field in RULE_FIELDS):
            rules.append(rule.model_copy(update={"bidder": None}))
            continue
        # It matches every impression, and so takes the place of all that came before it.
        own = rule.model_dump(exclude_none=True, exclude={"bidder", *(() if rule.off else ["off"])})
        overall = overall.model_copy(update=own)
        rules = [each.model_copy(update=dict.fromkeys(own)) for each in rules]
    policy = overall.model_copy(update={"rules": tuple(rules)})
    return settings.model_copy(update={"policy": policy})


def ladders_of(policy: PolicySettings) -> list[tuple[float, ...]]:
    """The first is none."""
    return list(dict.fromkeys([(), *(each.ladder or () for each in (policy, *policy.rules))]))


class Limits:
    def __init__(self, settings: Settings, bidder: str, paused: bool) -> None:
        ladders, own = ladders_of(settings.policy), settings_for(settings, bidder)
        self._pricer = Pricer(own, {}, paused=list(Auction) if paused else ())
        # To learn which ladder applies, each section offers its ladder's number as a default floor.
        numbered = tuple(
            Rule(
                **rule.model_dump(include=set(RULE_FIELDS)),
                default_floor=ladders.index(rule.ladder),
            )
            for rule in own.policy.rules
            if rule.ladder
        )
        policy = PolicySettings(
            default_floor=ladders.index(own.policy.ladder or ()), rules=numbered
        )
        self._ladder_finder = Pricer(Settings(policy=policy), {})

    def default_floors(self, lookups: pl.DataFrame) -> pl.Series:
        return _ask(self._pricer, lookups.select(RULE_FIELDS))["default_floor"]

    def of(self, lookups: pl.DataFrame) -> pl.DataFrame:
        """LIMITS, around each `current_floor`. `ladder` is a place in `ladders_of`, or null."""
        asked = lookups.select(*RULE_FIELDS, "current_floor")
        ladder = _ask(self._ladder_finder, asked)["default_floor"].cast(pl.Int64)
        on = pl.col("off") == 0
        # A ladder with no step within the limits comes before them.
        return _ask(self._pricer, asked).select(
            pl.col("fallback").round(4),
            lowest=pl.min_horizontal("lowest", "fallback").round(4),
            highest=pl.max_horizontal("highest", "fallback").clip(0, UNLIMITED).round(4),
            max_risk=pl.when(on & (pl.col("risk") < ANY_RISK)).then("risk"),
            ladder=pl.when(on & (ladder > 0)).then(ladder),
        )


def _ask(pricer: Pricer, rows: pl.DataFrame) -> pl.DataFrame:
    parts = (PredictedRows(pricer, part, Auction.FIRST) for part in rows.iter_slices(BATCH_ROWS))
    return pl.concat(pl.DataFrame(part.limits(ANY_RISK, None), nan_to_null=True) for part in parts)
