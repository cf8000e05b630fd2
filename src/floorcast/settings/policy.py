"""Guardrails, the experiment and drift correction: all that shapes a floor besides the model."""

import math
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from floorcast.settings.section import ObjectiveName, Positive, Price, Probability, Section, Share

RULE_FIELDS = ("placement_id", "domain", "publisher_id", "country", "media_type", "device")
RULE_KEYS = (*RULE_FIELDS, "bidder")
OF_THE_AUCTION = ("risk", "max_risk", "objective", "soft_floor_quantile")
MOST_LADDER_STEPS = 1000
# The arm of every request in a cell that keeps the current floors.
HELD_OUT = "held-out"


class GuardrailSettings(Section):
    off: bool | None = None
    """The off switch: `true` gives the fallback floor. A later rule cannot undo it."""
    min_floor: Price | None = None
    """The lowest floor to give."""
    max_floor: Price | None = None
    """The highest floor to give."""
    max_step: Price | None = None
    """How far, in CPM, a floor may be from `current_floor`, or else from `default_floor`."""
    default_floor: Price | None = None
    """Stands in for a missing `current_floor`."""
    risk: Probability | None = None
    """The highest failure rate to accept, for requests that give none."""
    max_risk: Probability | None = None
    """A limit on the failure rate that no request, option, arm or explored floor exceeds. It needs
    a model."""
    objective: ObjectiveName | None = None
    """What the floor aims at, for requests that do not say. A rule with the risk objective needs a
    risk."""
    soft_floor_quantile: Probability | None = None
    """In second price, also give a soft floor at this quantile of the top bid."""
    ladder: tuple[Price, ...] | None = Field(
        default=None, min_length=1, max_length=MOST_LADDER_STEPS
    )
    """The only prices that a floor may take."""

    @field_validator("ladder")
    @classmethod
    def _in_rising_order(cls, ladder: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return ladder and tuple(sorted(set(ladder)))

    @model_validator(mode="after")
    def _minimum_is_below_maximum(self) -> Self:
        if self.max_floor is not None and (self.min_floor or 0) > self.max_floor:
            raise ValueError("min_floor is above max_floor")
        low, high = self.min_floor or 0, math.inf if self.max_floor is None else self.max_floor
        if self.ladder and not any(low <= step <= high for step in self.ladder):
            raise ValueError("the ladder has no step from min_floor to max_floor")
        return self


class Rule(GuardrailSettings):
    """Guardrails for the impressions that match every field that the rule names."""

    placement_id: str | None = None
    """The placement to match."""
    domain: str | None = None
    """The site's domain, or the app's bundle, to match."""
    publisher_id: str | None = None
    """The publisher to match."""
    country: str | None = None
    """The country to match."""
    media_type: str | None = None
    """The media type to match."""
    device: str | None = None
    """The kind of device to match."""
    bidder: str | None = None
    """The rule then applies only to this bidder's own floor. It cannot set `risk`, `max_risk`,
    `objective` or `soft_floor_quantile`, which belong to the whole auction."""

    @model_validator(mode="after")
    def _names_a_field(self) -> Self:
        if all(getattr(self, field) is None for field in RULE_KEYS):
            raise ValueError(f"a rule needs one or more of {', '.join(RULE_KEYS)}")
        of_auction = [name for name in OF_THE_AUCTION if getattr(self, name) is not None]
        if self.bidder is not None and of_auction:
            raise ValueError(f"{of_auction[0]} is for a whole auction, and not for one bidder")
        return self

    def scope(self) -> str:
        named = self.model_dump(include=set(RULE_KEYS), exclude_none=True)
        return " and ".join(f"{field} {value!r}" for field, value in named.items())


class PolicySettings(GuardrailSettings):
    """Guardrails: your limits on every floor. None is set by default."""

    rules: tuple[Rule, ...] = ()
    """Guardrails for part of the traffic. A rule takes any of the keys above, and one or more of
    those below. It applies where all that it names match. For each key, the last matching rule that
    sets it wins."""

    @model_validator(mode="after")
    def _rules_for_the_risk_objective_have_a_risk(self) -> Self:
        for rule in self.rules:
            if rule.objective == "risk" and not any(
                each.risk or each.max_risk for each in (rule, self)
            ):
                raise ValueError(f'the rule for {rule.scope()} has objective = "risk" but no risk')
        return self

    def overrides(self, risk: float | None, objective: str | None) -> list[str]:
        """What to tell a user whose options take the place of a rule's own."""
        lines = []
        for rule in self.rules:
            capped = risk and min(risk, rule.max_risk or self.max_risk or 1)
            where = f"in the rule for {rule.scope()}"
            if capped and rule.risk not in (None, capped):
                lines.append(
                    f"A risk of {capped} overrides risk = {rule.risk} {where}. For a limit that "
                    "nothing overrides, set max_risk."
                )
            if objective and rule.objective not in (None, objective):
                lines.append(f'The {objective} objective overrides "{rule.objective}" {where}.')
        return lines


class Arm(Section):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,31}$")
    """The arm's name in answers and logs: up to 32 lower-case letters, digits, `_`, `.` and `-`."""
    share: Share
    """Its share of the traffic."""
    risk: Probability | None = None
    """Its risk. An arm needs a risk, `objective = "revenue"`, or both."""
    objective: ObjectiveName | None = None
    """Its objective."""

    @model_validator(mode="after")
    def _differs_from_the_model_arm(self) -> Self:
        if self.risk is None and self.objective != "revenue":
            raise ValueError('an arm needs a risk, or objective = "revenue"')
        return self


class ExperimentSettings(Section):
    """How traffic is split into arms. The model arm takes what the others leave."""

    salt: str = "floorcast"
    """Change it to deal users into new arms."""
    control: Share = 0.05
    """The share that keeps your current floors. Lowering it only moves users to the model arm."""
    explore: Share = 0.05
    """The share that gets random floors."""
    budget: Share = 0.02
    """The share of revenue that exploring may cost: random floors and held steps together. Once
    there is a model, both shrink to fit it."""
    explore_factor: float = Field(default=2.0, gt=1, le=10)
    """The most by which exploration multiplies or divides a floor's margin above the lowest allowed
    floor."""
    explore_from: Positive = 0.1
    """The smallest such margin, in CPM."""
    shadow: bool = False
    """Shadow mode: give the current floor, with the model's beside it in `shadow_floor`."""
    arms: tuple[Arm, ...] = Field(default=(), max_length=16)
    """Further arms, each with a risk or an objective of its own."""

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        names = ["control", "explore", "model", HELD_OUT, *(arm.name for arm in self.arms)]
        if len(set(names)) < len(names):
            raise ValueError(f"arms need names of their own, other than {', '.join(names[:4])}")
        if self.control + self.explore + sum(arm.share for arm in self.arms) > 1 + 1e-9:
            raise ValueError("the shares add up to more than 1")
        return self

    def shares(self) -> dict[str, float]:
        """Every arm's share of the traffic. The model arm takes what the others leave."""
        shares = {"control": self.control, "explore": self.explore}
        shares |= {arm.name: arm.share for arm in self.arms}
        return shares | {"model": max(0.0, 1 - sum(shares.values()))}

    def percentages(self) -> dict[str, int]:
        """The arms of a Prebid file, whose hosts take whole percentages."""
        control = _percent(self.control)
        explore = min(_percent(self.explore), 100 - control)
        return {"model": 100 - control - explore, "control": control, "explore": explore}


def _percent(share: float) -> int:
    """Only none is none, and only all is all."""
    return round(100 * share) if share in (0, 1) else min(max(round(100 * share), 1), 99)


class AdaptationSettings(Section):
    """The gateway's correction for prices that have moved since training."""

    enabled: bool = True
    """Whether reported outcomes correct the model's prices."""
    state_dir: Path | None = None
    """Where a gateway keeps its corrections and its memory of retries. The default is
    `$XDG_STATE_HOME/floorcast`, or `~/.local/state/floorcast`. Use a local disk. A change needs a
    restart."""
    max_factor: float = Field(default=2.0, gt=1, le=10)
    """The most by which prices are multiplied or divided."""
    half_life_minutes: Positive = 60
    """A correction halves in this time if no news comes."""
