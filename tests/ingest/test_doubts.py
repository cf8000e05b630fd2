"""Doubts about a log are settled once, so every command leaves out the same rows."""

import json

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.logs import read_log
from floorcast.ingest.skipped import Skipped
from floorcast.logs.writer import write_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import LoggingPolicy, simulate
from tests.commands import floorcast
from tests.gateway_logs import write_outcomes, write_priced
from tests.markets.experiments import TRUE_BIDS, audit_of, uplift_of
from tests.stores import load_log, store_of

LOG = simulate(Market(2), Auction.FIRST, 12_000, days=0.25, logging_policy=LoggingPolicy(bids=True))
LOG = LOG.drop(TRUE_BIDS)
A_SALE = LOG.filter("sold")[:1]


def read(folder, log=None):
    """What a model is trained and judged on, and what the user is told."""
    if log is not None:
        write_table([log], folder / "log.parquet")
    rows = pl.concat(read_log([folder], Settings(), skipped=(skipped := Skipped())))
    return rows, "\n".join(skipped.lines())


def test_a_sound_log_is_used_whole(tmp_path):
    rows, said = read(tmp_path, LOG)
    assert rows.equals(LOG) and not said


@pytest.mark.parametrize(
    "change",
    [
        pl.lit(1e9).alias("price"),
        pl.col("price") * 1e6,
        pl.concat_list(pl.lit(1.2e6)).alias("header_bids"),
        pl.concat_list(pl.struct(bidder=pl.lit("a"), floor=1.0, price=2e6, centre=1.0)).alias(
            "bids"
        ),
    ],
)
def test_a_price_in_the_wrong_unit_reaches_no_query(tmp_path, change):
    log = pl.concat([LOG[:5000], A_SALE.with_columns(change), LOG[5000:]])
    rows, said = read(tmp_path, log)
    assert rows.equals(LOG) and "Left out 1 row with a price or bid over" in said
    assert audit_of(log).overall.revenue == pytest.approx(audit_of(LOG).overall.revenue)
    assert uplift_of(log).earned("control") == pytest.approx(uplift_of(LOG).earned("control"))


def test_dear_sales_among_tiny_ones_are_real(tmp_path):
    prices = np.r_[np.full(800, 0.01), np.geomspace(0.5, 40, 200)]
    log = pl.DataFrame({"floor": 0.0, "sold": True, "price": prices})
    assert read(tmp_path, log)[0].height == 1000


def test_an_absurd_floor_teaches_nothing_but_what_it_lost_counts(tmp_path):
    blocked = A_SALE.with_columns(floor=1e6, sold=False, price=None, bids=None)
    log = pl.concat([LOG, blocked])
    assert read(tmp_path, log)[0].equals(LOG)
    assert sum(arm.requests for arm in uplift_of(log).totals.values()) == log.height


@pytest.mark.parametrize(
    ("bids", "outcome", "contradicted"),
    [
        ([(1, 2)], {"sold": False}, True),
        ([(None, 2)], {"sold": False}, True),
        ([(1, None)], {"price": 2}, True),
        ([(1, 2)], {"price": 3}, True),
        ([(1, 1.2), (1, 5)], {"price": 1.2, "auction": "first"}, True),
        ([(1, 1.2), (1, 5)], {"price": 1.2, "auction": "second"}, False),
        ([(1, 2)], {"price": 1.7, "auction": "first"}, False),
        ([(3, 2), (None, 0.5), (1, None)], {"sold": False}, False),
        ([(1, 2)], {"sold": False, "header_bids": [2.5]}, False),
        ([], {"price": 2}, False),
    ],
)
def test_which_bids_contradict_an_outcome(bids, outcome, contradicted):
    entries = [
        {
            "bidder": str(number),
            "floor": floor and 1.0 * floor,
            "price": price and 1.0 * price,
            "centre": None,
        }
        for number, (floor, price) in enumerate(bids)
    ]
    with store_of(pl.DataFrame([{"floor": 1, "sold": True, "bids": entries} | outcome])) as store:
        assert store.counts["contradicted"].sum() == contradicted


def test_rows_whose_bids_contradict_them_are_left_out_and_too_many_stop_training(tmp_path):
    def lost(every):
        wrong = pl.col("sold") & (pl.row_index() % every == 0) & pl.col("header_bids").is_null()
        count = LOG.select(wrong.sum()).item()
        return LOG.with_columns(
            sold=pl.col("sold") & ~wrong, price=pl.when(~wrong).then("price")
        ), count

    log, count = lost(10)
    rows, said = read(tmp_path, log)
    assert rows.height == LOG.height - count and count > 200
    assert f"Left out {count} rows with bids that contradict the outcome" in said
    with pytest.raises(FloorcastError, match="many bids contradict their outcome"):
        read(tmp_path, lost(1)[0])


def test_train_and_evaluate_leave_out_partial_hours(tmp_path):
    logs, models, log = tmp_path / "logs", tmp_path / "models", LOG.drop("bids")
    partial = pl.col("timestamp").dt.hour() == 2
    write_priced(logs, log)
    write_outcomes(logs, log.filter(pl.col("sold") | ~partial))
    whole = log.filter(~partial).height
    done = floorcast("train", logs, "--auction", "first", "--out", models)
    assert f"from {whole:,} rows" in done.stdout and "losses are missing" in done.stderr
    done = floorcast("evaluate", logs, "--auction", "first", "--models", models, "--json")
    assert (
        json.loads(done.stdout)["counts"]["rows"] == whole and "losses are missing" in done.stderr
    )


def test_urls_are_stored_without_what_names_a_person(tmp_path):
    urls = {
        "https://ann:secret@a.example/é;jsessionid=secret?secret#secret": "https://a.example/é",
        "a.example/x;y@z#secret": "a.example/x;y@z",
        "?secret": None,
        "https://a.example/": "https://a.example/",
    }
    log = pl.DataFrame({"page_url": urls.keys(), "floor": 1, "sold": False, "price": None})
    log.with_columns(referrer="page_url").write_csv(tmp_path / "log.csv")
    assert load_log([tmp_path])["page_url", "referrer"].rows() == [(x, x) for x in urls.values()]


def test_with_no_model_a_draw_was_around_the_current_floor(tmp_path):
    (tmp_path / "log.csv").write_text(
        "arm,model_version,current_floor,explore_centre,floor,sold,price\n"
        "explore,,1,,2,0,\nexplore,,1,3,2,0,\nexplore,7,1,,2,0,\ncontrol,,1,,1,0,\n"
    )
    assert load_log([tmp_path])["explore_centre"].to_list() == [1, 3, None, None]
