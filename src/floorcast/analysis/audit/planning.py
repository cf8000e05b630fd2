"""The test to run next, and how long it takes, from how revenue varies in the log."""

import math
from dataclasses import dataclass

from floorcast.analysis.audit.noise import Noise, Split

# An effect is found four times in five once it is this many standard errors.
ERRORS_NEEDED = 2.80
# Heavy tails make `uplift`'s interval a little wider than a normal one, so it needs more traffic.
ALLOWANCE = 1.2
# The uplifts that a test may be planned for.
EFFECTS = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2)
# The last leaves the model as much as control, which is the quickest.
CONTROL_SHARES, EXPLORE_SHARE = (0.05, 0.1, 0.2, 0.45), 0.1
# A test takes in every day of the week. Control is enlarged to end it in the second of these, and
# a larger effect is sought to end it in the third.
SHORTEST_DAYS, WANTED_DAYS, LONGEST_DAYS = 7, 14, 28
# Exploring these rows costs the same however long it takes, so the share is the first of these that
# gets them within a week, as far as the budget allows.
EXPLORED_ROWS, LEARNING_SHARES = 60_000, (EXPLORE_SHARE, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Wait:
    """For a verdict four times in five. Both are None if no amount of traffic gives one."""

    effect: float
    split: Split
    requests: int | None
    # None too if the log's length is unknown.
    days: int | None


@dataclass(frozen=True)
class Plan:
    control: float
    explore: float
    wait: Wait
    # Before the test: the share to explore, and for how long, to teach a first-price model.
    learning_share: float
    learning_days: int | None
    # The most that exploring that share can cost, as a share of revenue.
    learning_cost: float
    # With the same shares, for other effects and either way of splitting.
    alternatives: list[Wait]

    def learning_settings_file(self) -> str:
        return f"[experiment]\n# Tries other floors.\nexplore = {self.learning_share}\n"

    def settings_file(self) -> str:
        return (
            "[experiment]\n"
            f"# Keeps the current floors.\ncontrol = {self.control}\n"
            f"# Tries other floors.\nexplore = {self.explore}\n"
            "\n[uplift]\n"
            f"smallest_effect = {self.wait.effect}\n"
        )


def plan_test(
    noises: dict[Split, Noise],
    requests: int,
    days: float | None,
    smallest_effect: float,
    cost: float,
    budget: float,
) -> Plan:
    """The first of `noises` is for the split that the test will have.

    An explored request loses the share `cost` of its revenue, and all of them may lose `budget`.
    """
    affordable = max(math.floor(100 * budget / max(cost, 1e-9)), 1) / 100
    explore = min(EXPLORE_SHARE, affordable)
    split = next(iter(noises))
    effects = [smallest_effect, *(each for each in EFFECTS if each > smallest_effect)]

    def wait(effect: float, control: float, split: Split = split) -> Wait:
        logs = _logs_needed(noises[split], effect, control, explore)
        if math.isinf(logs):
            return Wait(effect, split, None, None)
        length = None if days is None else max(math.ceil(logs * days), SHORTEST_DAYS)
        return Wait(effect, split, math.ceil(logs * requests), length)

    def ends_within(limit: int, each: Wait) -> bool:
        return each.requests is not None and (days is None or (each.days or 0) <= limit)

    quickest = CONTROL_SHARES[-1]
    effect = next((e for e in effects if ends_within(LONGEST_DAYS, wait(e, quickest))), effects[-1])
    enough = (c for c in CONTROL_SHARES if days and ends_within(WANTED_DAYS, wait(effect, c)))
    control = next(enough, quickest)
    share, learning_days = _learning(requests, days, affordable)
    return Plan(
        control,
        explore,
        wait(effect, control),
        share,
        learning_days,
        share * cost,
        [wait(each, control, way) for each in effects for way in noises],
    )


def _logs_needed(noise: Noise, effect: float, control: float, explore: float) -> float:
    """How many times the log's traffic a verdict takes. It may be infinite."""
    model = 1 - explore - control
    room = (math.log1p(effect) / ERRORS_NEEDED) ** 2 / (1 / control + 1 / model) - noise.lasting
    return ALLOWANCE * noise.passing / room if room > 0 else math.inf


def _learning(requests: int, days: float | None, affordable: float) -> tuple[float, int | None]:
    shares = [min(each, affordable) for each in LEARNING_SHARES]
    if days is None:
        return shares[0], None
    lengths = [(s, math.ceil(days * EXPLORED_ROWS / (s * requests))) for s in shares]
    return next((each for each in lengths if each[1] <= SHORTEST_DAYS), lengths[-1])
