import tomllib

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.errors import FloorcastError
from floorcast.export.gam.ladder import choose_ladder
from floorcast.export.gam.run import export_gam
from floorcast.settings import Settings
from tests.commands import floorcast

LOG = """placement_id,country,current_floor,floor,sold,price,header_bids,count
top,us,0.37,0.37,true,0.80,,600
top,us,0.37,0.37,true,3.00,,100
top,us,0.37,0.60,false,,0.60,200
top,us,0.37,0.37,false,,,100
top,de,1.23,1.23,true,2.00,,1000
"""


@pytest.fixture
def run(tmp_path):
    def run(log=LOG, out="rules.csv", most_rules=200, **config):
        (tmp_path / "log.csv").write_text(log)
        settings, logs = Settings(**config), [tmp_path / "log.csv"]
        return export_gam(logs, settings, None, None, tmp_path / out, most_rules)

    return run


@given(
    st.floats(0.001, 50),
    st.floats(1, 1e5),
    st.lists(st.integers(0, 9999), max_size=300),
    st.integers(2, 200),
)
def test_a_ladder_fits_its_rules_and_covers_its_range(low, span, cents, most):
    current = [each / 100 for each in cents]
    ladder = choose_ladder(low, low * span, [0.77], current, most)
    assert len(ladder) - 1 <= most
    assert {0, 0.77, *(current[:1] if most > 2 else ())} <= set(ladder)
    assert ladder[-1] >= low * span - 0.01
    assert [float(f"{step:.2f}") for step in ladder] == sorted(set(ladder))


def test_with_no_model_the_current_floors_are_steps_and_nothing_changes(run, tmp_path):
    exported = run(gam={"floor_key": "=flr"})
    ladder = Settings(**tomllib.loads(exported.settings.read_text())).policy.ladder
    assert {0, 0.37, 1.23} < set(ladder)
    sheet = pl.read_csv(tmp_path / "rules.csv", infer_schema=False)
    assert sheet["Targeting value"].to_list() == [f"{step:.2f}" for step in ladder[1:]]
    assert sheet["Floor price"].equals(sheet["Targeting value"])
    assert set(sheet["Targeting key"]) == {"'=flr"}
    assert (exported.changes.moved, exported.changes.without_rule) == (0, 0)


def test_a_change_is_shown_by_segment_with_the_header_bids_that_it_blocks(run):
    exported = run(policy={"rules": [{"country": "us", "min_floor": 0.995}]})
    us, de, everything = exported.changes.segments
    assert (us.name, us.share, de.now) == ("top, us", 0.5, de.new)
    assert us.now == pytest.approx((0.37, 0.37, 0.9, 0.48 + 0.3 + 0.12))
    assert us.new == pytest.approx((1, 1, 0.1, 0.3))
    assert (everything.new.fill, exported.impressions) == (pytest.approx(0.55), 2000)


def test_the_risk_objective_may_take_its_risk_from_the_option(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    settings = Settings(policy={"objective": "risk"})
    exported = export_gam([tmp_path / "log.csv"], settings, None, 0.2, tmp_path / "rules.csv")
    assert {0.37, 1.23} < set(exported.ladder)


def test_a_ladder_in_the_settings_is_kept(run):
    exported = run(policy={"ladder": [0.37, 1], "rules": [{"device": "tv", "ladder": [9]}]})
    assert exported.ladder == (0.37, 1, 9)
    assert exported.changes.without_rule == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": {"ladder": list(range(202))}}, "takes 201 rules"),
        ({"policy": {"ladder": [0.125]}}, "more decimals"),
        ({"policy": {"min_floor": 1, "max_floor": 2}, "most_rules": 2}, "leaves none"),
        ({"gam": {"currency": "EUR"}}, 'set currency = "EUR"'),
        ({"log": "floor,sold,price,demand\n1,1,2,header\n"}, "header bidders"),
        ({"out": "log.csv"}, "among the files"),
        ({"out": "floorcast.toml"}, "must end in .csv"),
    ],
)
def test_what_ad_manager_cannot_take_is_refused(run, tmp_path, options, cause):
    with pytest.raises(FloorcastError, match=cause):
        run(**options)
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_the_command_prints_the_changes(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "c.toml").write_text("[policy]\nmin_floor = 1")
    options = "--config", tmp_path / "c.toml", "--rules", 10, "--out", tmp_path / "rules.csv"
    said = floorcast("export", "gam", tmp_path / "log.csv", *options).stdout
    assert said.startswith("The floor changes on 50.0% of impressions.")
    assert "-0.60" in said
