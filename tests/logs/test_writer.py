import csv

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.writer import write_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.commands import floorcast
from tests.stores import load_impressions, load_log

NAMES = ["log.csv", "log.csv.gz", "log.tsv", "log.parquet", "log.jsonl"]


@pytest.fixture(scope="module")
def log():
    return simulate(Market(4), Auction.SECOND, 300)


@pytest.mark.parametrize("name", NAMES)
def test_a_log_reads_back_the_same(tmp_path, log, name):
    assert write_table(log.iter_slices(70), tmp_path / name) == 300
    assert load_log([tmp_path / name], Settings()).equals(log)


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, log, name):
    def chunks():
        yield log
        raise FloorcastError("no more")

    (tmp_path / name).write_text("earlier")
    with pytest.raises(FloorcastError):
        write_table(chunks(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_an_unknown_suffix_is_refused(tmp_path, log):
    with pytest.raises(FloorcastError, match="must end in"):
        write_table([log], tmp_path / "log.xlsx")


@settings(max_examples=60)
@given(st.lists(st.text("=+-@'\",\n\t a", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_formulas_stay_text_and_read_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "formulas.csv"
    write_table([pl.DataFrame({"section": texts, "=header": texts})], path)
    with path.open(newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)
    assert load_impressions([path], Settings())["section"].to_list() == texts


def test_the_simulate_command_follows_its_seed_and_options(tmp_path, log):
    out = tmp_path / "log.parquet"
    command = ["simulate", "--auction", "second", "--rows", 300, "--seed", 4, "--out", out]
    floorcast(*command)
    assert pl.read_parquet(out).equals(log)
    floorcast(*command, "--day", 2, "--static-floor", 0.7, "--random-share", 0, "--soft-floor", 2)
    days = pl.read_parquet(out).select("floor", "soft_floor", pl.col("timestamp").dt.day())
    assert days.unique().rows() == [(0.7, 2, 7)]
