"""A pricing rule also blocks the line item of a header bid below its floor."""

import json

import polars as pl
import pytest

from tests.commands import floorcast
from tests.gam.test_data_transfer import HEADER, REQUESTS, UNFILLED, at, run
from tests.gam.transfer_files import write_transfer
from tests.markets.experiments import audit_of, uplift_of


@pytest.fixture
def log(tmp_path):
    """The header always bids 1.00. The model's floor blocks every second bid."""
    served = [
        {"OrderId": 77} | at(0, f"fc_floor=0.50;fc_arm={arm};hb_pb=1.00") | {"UserId": f"{arm}{n}"}
        for arm, count in (("control", 200), ("model", 100))
        for n in range(count)
    ]
    blocked = UNFILLED | at(0, "fc_floor=2.00;fc_arm=model;hb_pb=1.00")
    write_transfer(tmp_path, HEADER, served)
    write_transfer(tmp_path, REQUESTS, [blocked | {"UserId": f"u{n}"} for n in range(100)])
    return run(tmp_path)[0]


def test_uplift_does_not_count_it_as_earned(log, tmp_path):
    log.write_parquet(path := tmp_path / "log.parquet")
    found = json.loads(floorcast("uplift", path, "--json").stdout)
    assert found["arms"]["model"]["uplift"] == pytest.approx(-0.5)


def test_the_ad_servers_log_takes_it_off_the_headers_revenue(log, tmp_path):
    log.write_parquet(path := tmp_path / "log.parquet")
    header = log.drop("header_bids").with_columns(demand=pl.lit("header"), floor=0.0)
    total = uplift_of(header.with_columns(sold=True, price=1.0), ad_server=[path])
    assert (total.earned("control"), total.earned("model")) == pytest.approx((0.2, 0.1))


def test_the_audit_counts_it_as_turned_away(log):
    overall = audit_of(log).overall
    assert (overall.revenue, overall.turned_away) == pytest.approx((0.3, 0.1))


def test_the_import_warns_if_the_rules_do_not_block_such_bids(tmp_path):
    write_transfer(tmp_path, HEADER, [{"OrderId": 77} | at(0, "fc_floor=2.00;hb_pb=1.00")])
    assert any("1 header wins were below their floor" in line for line in run(tmp_path)[1].lines())
