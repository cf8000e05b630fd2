"""Rounds in a toy market whose settled revenue is a known curve of the floor."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.climbing.budget import STEP_COST
from floorcast.climbing.cells import choose_fields
from floorcast.climbing.rounds import planned_floors
from floorcast.model_store.climb import Climb
from floorcast.settings import Settings
from tests.climbs import advanced, by_placement, trials_of

START, PLACEMENTS = datetime(2026, 2, 2, tzinfo=UTC), [f"slot-{each}" for each in range(12)]


def week(number, climb, best, placements=PLACEMENTS, rows=36_000, obeyed=True):
    """Revenue peaks at the floor `best`. A first day under a new floor shows the opposite slope."""
    rng, count = np.random.default_rng(number), len(placements)
    cell, days = rng.integers(count, size=rows), np.sort(rng.uniform(0, 7, rows))
    floors, held = np.full(count, 0.8), np.zeros(count, bool)
    if climb and obeyed:
        stepped = planned_floors(climb, np.full(len(climb.cells.levels), 0.8))[1][:, 0]
        held = by_placement(climb, climb.cells.held_out, placements)
        floors = np.where(held, 0.8, by_placement(climb, stepped, placements))
    settled = 1.2 - 0.5 * (floors[cell] - best) ** 2 if best else np.full(rows, 1.2)
    mean = np.where((days < 1) & bool(best), 1.2 - 0.5 * (floors[cell] - 0.8), settled)
    return pl.DataFrame(
        {
            "timestamp": [START + timedelta(7 * number + day) for day in days],
            "placement_id": pl.Series(placements).gather(cell),
            "arm": np.where(held[cell], "held-out", "model"),
            "floor": floors[cell],
            "price": mean * rng.uniform(0.7, 1.3, rows),
        }
    ).with_columns(current_floor=0.8, sold=True)


def climbed(best, weeks, **options):
    climbs = [None]
    for number in range(weeks):
        climbs.append(advanced(climbs[-1], week(number, climbs[-1], best, **options)))
    return climbs[1:]


@pytest.mark.parametrize("best", [0.3, 1.5])
def test_floors_climb_to_the_most_settled_revenue_up_or_down(best):
    climbs = climbed(best, 7)
    floors = np.array([0.8 * np.median(each.floors.homes) for each in climbs])
    assert floors[-1] == pytest.approx(best, abs=0.2)
    assert (floors[1:] / floors[:-1]).max() < 1.5 and (floors[1:] / floors[:-1]).min() >= 0.49
    assert all((each.cells.held_out == climbs[0].cells.held_out).all() for each in climbs)


def test_steps_taper_off_where_they_find_nothing():
    sizes = [np.abs(each.floors.steps).max() for each in climbed(None, 7)]
    assert sizes[0] == pytest.approx(0.2) and sizes[-1] == 0


def test_steps_that_never_reached_the_auctions_teach_nothing():
    last = climbed(1.5, 3, obeyed=False)[-1]
    assert (last.floors.homes == 1).all() and not last.parts.precisions.any()


@pytest.mark.parametrize("budget", [0, 0.002, 0.02])
def test_steps_and_random_floors_fit_the_budget(budget):
    log = week(0, None, None)
    explored = pl.int_range(pl.len()) % 4 == 0
    log = log.with_columns(
        arm=pl.when(explored).then(pl.lit("explore")).otherwise("arm"),
        price=pl.col("price") * (1 - 0.3 * explored),
    )
    climb = advanced(None, log, settings=Settings(experiment={"budget": budget}))
    cost = STEP_COST * np.abs(climb.floors.steps).max() ** 2 + 0.3 * climb.round.explore_share
    assert cost == pytest.approx(budget, rel=0.05)


def test_a_round_lasts_its_week_however_often_training_runs():
    (first,) = climbed(1.5, 1)
    days = week(1, first, 1.5)
    midweek = advanced(first, days.filter(pl.col("timestamp") < START + timedelta(11)))
    assert (midweek.floors.steps == first.floors.steps).all() and midweek.round.number == 1
    assert (advanced(midweek, days).floors.steps == -first.floors.steps).all()


def test_one_training_holds_cells_out_and_no_steps():
    climb = advanced(None, week(0, None, None), scheduled=False)
    assert climb.cells.held_out.sum() == 2 and not climb.floors.steps.any()
    one_day = week(0, None, None).head(5000)
    assert not advanced(None, one_day, scheduled=False).cells.held_out.any()


def test_cells_hold_as_placements_come_and_go_and_are_the_same_everywhere(tmp_path):
    climb = climbed(1.5, 3)[-1]
    again = climbed(1.5, 3)[-1]
    climb.save(tmp_path / "climb.npz")
    np.testing.assert_equal(Climb.load(tmp_path / "climb.npz"), again)
    later = [*PLACEMENTS[3:], "new-1", "new-2"]
    after = advanced(climb, week(3, climb, 1.5, later))
    assert len(after.cells.keys) == 14
    held = [by_placement(each, each.cells.held_out, PLACEMENTS) for each in (climb, after)]
    assert (held[0] == held[1]).all()
    assert (by_placement(after, after.floors.homes, ["new-1", "unseen"]) > 1.2).all()


@pytest.mark.parametrize(
    ("sites", "placements", "floors_by_country", "expected"),
    [
        (12, 48, False, ("domain",)),
        (3, 12, True, ("placement_id",)),
        (1, 4, True, ("placement_id", "country")),
        (1, 4, False, ("placement_id",)),
    ],
)
def test_cells_are_the_coarsest_that_are_numerous_enough(
    sites, placements, floors_by_country, expected
):
    number = pl.int_range(20_000)
    log = pl.select(
        domain=(number % sites).cast(pl.String),
        placement_id=(number % placements).cast(pl.String),
        country=(number // 100 % 4).cast(pl.String),
        current_floor=1.0 + floors_by_country * (number // 100 % 4),
    ).with_columns(floor=1.0, sold=True, price=2.0)
    assert choose_fields(trials_of(log).rows, Settings()) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "change",
    [
        {"arm": pl.lit(None, pl.String)},
        {"sold": False, "price": pl.lit(None, pl.Float64)},
        {"timestamp": pl.lit(None, pl.Datetime("us", "UTC"))},
        {"current_floor": 0.0, "floor": 0.0},
        {"current_floor": pl.when(pl.col("placement_id") < "slot-3").then(0.8)},
        {"placement_id": pl.lit(None, pl.String)},
    ],
    ids=["paused", "unsold", "undated", "no floors", "few current floors", "no placements"],
)
def test_an_odd_week_leaves_sound_floors(change):
    (first,) = climbed(1.5, 1)
    for before in (None, first):
        climb = advanced(before, week(1, first, 1.5, rows=6000).with_columns(**change))
        assert np.isfinite(climb.floors).all() and (climb.floors.homes >= 0).all()
        assert np.isfinite([*climb.cells.expected_losses, climb.round.explore_share]).all()
