"""From a log to floors through the commands and the Python API, as a user would go."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest

from floorcast import api
from floorcast.cli.main import app
from floorcast.server.local import local_gateway
from tests.commands import floorcast


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflow")
    floorcast(
        "simulate",
        "--auction",
        "first",
        "--rows",
        4000,
        "--random-share",
        0.02,
        "--out",
        folder / "log.csv",
    )
    done = floorcast("train", folder / "log.csv", "--auction", "first", "--out", folder / "models")
    assert done.stderr == ""
    assert "first_price/1" in done.stdout and "this log cannot tell" in done.stdout
    return folder


def scored(folder, *options, file="log.csv", auction="first"):
    done = floorcast(
        "score", folder / file, "--auction", auction, "--out", folder / "out.csv", *options
    )
    return pl.read_csv(folder / "out.csv"), done.stderr


def test_a_gateway_and_the_api_give_the_same_answers_as_the_files(folder):
    local, notes = scored(folder, "--models", folder / "models", "--risk", 0.3)
    with local_gateway(folder / "models") as gateway:
        remote, _ = scored(folder, "--server", gateway.address, "--risk", 0.3)
    assert local.equals(remote) and notes == ""
    assert local["user_id"].equals(pl.read_csv(folder / "log.csv")["user_id"])
    assert local["failure_rate_at_floor"].mean() == pytest.approx(
        1 - local["sold"].mean(), abs=0.02
    )

    floors = api.load(folder / "models", "first")
    frame = pl.read_csv(folder / "log.csv")
    for impressions in (folder / "log.csv", frame, frame.to_dicts()):
        assert floors.price(impressions, 0.3)["recommended_floor"].equals(
            local["recommended_floor"]
        )
    assert floors.price([{}, {}], 0.3)["reason"].to_list() == ["risk", "risk"]


@pytest.mark.parametrize(("auction", "advice"), [("first", "cannot tell"), ("second", "Train one")])
def test_score_says_why_most_rows_got_the_fallback_floor(folder, auction, advice):
    assert advice in scored(folder, "--models", folder / "models", auction=auction)[1]


def test_an_option_that_overrides_a_rule_says_so(folder, tmp_path):
    rule = '[[policy.rules]]\ndomain = "news.example"\nrisk = 0.1\n'
    config = tmp_path / "floorcast.toml"
    options = "--models", folder / "models", "--config", config, "--risk", 0.4
    config.write_text(rule)
    said = "A risk of 0.4 overrides risk = 0.1 in the rule for domain 'news.example'"
    assert said in scored(folder, *options)[1]
    assert said in floorcast("explain", "--auction", "first", *options).stderr
    with pytest.warns(match=said):
        api.load(folder / "models", "first", config=config).price([{}], 0.4)

    config.write_text(rule + "max_risk = 0.1")
    rows, notes = scored(folder, *options)
    worst = dict(rows.filter(reason="risk").group_by("domain").agg(pl.max("failure_rate")).rows())
    assert not notes and worst["news.example"] <= 0.1 < 0.39 < worst["daily.example"]


def test_a_bad_log_is_placed_and_leaves_the_models_alone(folder):
    before = sorted((folder / "models").rglob("*"))
    (folder / "bad.csv").write_text("floor,sold,price\n0.5,true,1\ncheap,true,1\n")
    done = floorcast(
        "train", folder / "bad.csv", "--auction", "first", "--out", folder / "models", status=1
    )
    assert "bad.csv, line 3, column floor" in done.stderr
    assert sorted((folder / "models").rglob("*")) == before


def test_no_output_takes_the_place_of_a_log(folder, tmp_path):
    log = Path(shutil.copy(folder / "log.csv", tmp_path))
    options = ["--auction", "first", "--models", folder / "models"]
    assert ".html" in floorcast("evaluate", log, *options, "--report", log, status=2).stderr
    assert (
        "among the files" in floorcast("score", tmp_path, *options, "--out", log, status=1).stderr
    )
    assert log.read_bytes() == (folder / "log.csv").read_bytes()


@pytest.mark.parametrize("inner", ["first_price", "first_price/1"])
def test_a_folder_inside_the_models_folder_is_no_empty_one(folder, inner):
    models = ["--models", folder / "models" / inner]
    for command in (["serve", "--port", 0], ["explain", "--auction", "first"], ["resume"]):
        assert f"name {folder / 'models'} itself" in floorcast(*command, *models, status=1).stderr


def test_the_version_is_shown():
    assert floorcast("--version").stdout == f"floorcast {version('floorcast')}\n"


def test_explain_agrees_with_score(folder):
    row = scored(folder, "--models", folder / "models", "--risk", 0.4)[0].row(6, named=True)
    options = ["--auction", "first", "--models", folder / "models", "--risk", 0.4]
    shown = floorcast("explain", folder / "log.csv", "--row", 7, *options).stdout
    assert f"The floor is {row['recommended_floor']:g} USD" in shown and "█" in shown
    shown = floorcast("explain", "--set", "header_bids=90|2", "--set", "os=plan9", *options).stdout
    assert "The floor is 90 USD" in shown and " os," in shown
    assert (
        "no row 9,999"
        in floorcast("explain", folder / "log.csv", "--row", 9999, *options, status=1).stderr
    )


def test_the_api_trains_and_names_what_is_wrong(folder, tmp_path):
    assert (
        api.train(folder / "log.csv", "first", tmp_path, model="landscape:max_epochs=1").name == "1"
    )
    with pytest.raises(api.FloorcastError, match="impressions, row 2, column current_floor"):
        api.load(tmp_path, "first").price([{"current_floor": 1}, {"current_floor": -1}])
    with pytest.raises(api.FloorcastError, match="risk"):
        api.load(tmp_path, "first").price([{}], risk=20)


def test_the_api_takes_dicts_as_people_write_them(folder):
    price = api.load(folder / "models", "first").price
    rows = [{"header_bids": bids} for bids in ([90], [90, 90.5], "91|2", (), None)]
    assert price(rows)["recommended_floor"].to_list() == [90, 90.5, 91, 0, 0]
    assert price([{"User ID": "u7", "Current Floor": "0.5"}])["recommended_floor"].item() == 0.5
    assert price([]).is_empty()
    for rows in ({"country": "us"}, [{"country": {"code": "us"}}], [{"os": ["ios"]}, {"os": 1}]):
        with pytest.raises(api.FloorcastError, match=r"^impressions: "):
            price(rows)


def test_the_demo_shows_the_trap_and_beats_static_floors(tmp_path):
    done = floorcast("demo", "--rows", 30_000, "--out", tmp_path)
    gains = [float(found) for found in re.findall(r"([+-][\d.]+)%", done.stdout)]
    seeming, trapped, climbed, single, by_bidder, *second_price = gains[:7]
    assert trapped < -5 < 0 < seeming and climbed > trapped + 5
    assert 0 < single < by_bidder and min(second_price) > 0
    assert "Risk 0.3" in done.stdout and done.stderr == ""
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_every_command_has_an_example():
    commands = [*app.registered_commands]
    commands += [
        each for group in app.registered_groups for each in group.typer_instance.registered_commands
    ]
    assert len(commands) > 10 and all("floorcast " in each.epilog for each in commands)


def test_parsing_a_command_loads_nothing_heavy():
    code = "import sys, floorcast.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "typer" in loaded and not {"polars", "grpc", "tensorflow"} & set(loaded)
