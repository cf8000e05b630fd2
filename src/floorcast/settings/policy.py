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


class GuardrailSettings(Section):
    off: bool | None = None
    min_floor: Price | None = None
    max_floor: Price | None = None
    max_step: Price | None = None
    default_floor: Price | None = None
    risk: Probability | None = None
    max_risk: Probability | None = None
    objective: ObjectiveName | None = None
    soft_floor_quantile: Probability | None = None
    ladder: tuple[Price, ...] | None = Field(
        default=None, min_length=1, max_length=MOST_LADDER_STEPS
    )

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
    domain: str | None = None
    publisher_id: str | None = None
    country: str | None = None
    media_type: str | None = None
    device: str | None = None
    # Such a rule applies only to that bidder's own floor.
    bidder: str | None = None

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
    rules: tuple[Rule, ...] = ()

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
    share: Share
    risk: Probability | None = None
    objective: ObjectiveName | None = None

    @model_validator(mode="after")
    def _differs_from_the_model_arm(self) -> Self:
        if self.risk is None and self.objective != "revenue":
            raise ValueError('an arm needs a risk, or objective = "revenue"')
        return self


class ExperimentSettings(Section):
    salt: str = "floorcast"
    control: Share = 0.05
    explore: Share = 0.05
    explore_factor: float = Field(default=2.0, gt=1, le=10)
    explore_from: Positive = 0.1
    shadow: bool = False
    arms: tuple[Arm, ...] = Field(default=(), max_length=16)

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        names = ["control", "explore", "model", *(arm.name for arm in self.arms)]
        if len(set(names)) < len(names):
            raise ValueError("arms need names of their own, other than control, explore and model")
        if self.control + self.explore + sum(arm.share for arm in self.arms) > 1 + 1e-9:
            raise ValueError("the shares add up to more than 1")
        return self

    def shares(self) -> dict[str, float]:
        """Every arm's share of the traffic. The model arm takes what the others leave."""
        shares = {"control": self.control, "explore": self.explore}
        shares |= {arm.name: arm.share for arm in self.arms}
        return shares | {"model": max(0.0, 1 - sum(shares.values()))}


class AdaptationSettings(Section):
    enabled: bool = True
    state_dir: Path | None = None
    max_factor: float = Field(default=2.0, gt=1, le=10)
    half_life_minutes: Positive = 60
