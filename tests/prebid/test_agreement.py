"""`explain`, `score`, a gateway and an exported file give one impression the same floors."""

import json
import re

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.export.prebid.run import export_prebid
from floorcast.pricing.bidder_table import known_bidders, price_bidders
from floorcast.pricing.table import price_table
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate
from floorcast.training.train import train
from floorcast.workflows.score import local_pricer
from tests.commands import floorcast
from tests.gateway import Gateway
from tests.prebid.matching import floor_in, matching_rule

PLACEMENTS = [f"/1234/slot-{number}" for number in range(8)]
LADDER = [0, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model, a log whose impressions differ by country, and one whose impressions do not."""
    folder, market = tmp_path_factory.mktemp("agreement"), Market(3, response=BidderResponse.VARIED)
    logging_policy = LoggingPolicy(random_share=0.5, header_share=0, bids=True)
    log = simulate(market, Auction.FIRST, 40_000, logging_policy=logging_policy).select(
        "placement_id", "country", "floor", "current_floor", "sold", "price", "arm",
        "explore_centre", "bids",
    )  # fmt: skip
    train([log], Auction.FIRST, folder / "models", Settings())
    log = log.filter(pl.col("placement_id").is_in(PLACEMENTS)).tail(1000)
    log.write_parquet(folder / "varied.parquet")
    log.drop("country").write_parquet(folder / "alike.parquet")
    return folder


def model_group(folder, log, by_bidder, risk=None, **config):
    arguments = [folder / log], Settings(**config), Auction.FIRST, folder / "models", risk, None
    return export_prebid(*arguments, by_bidder=by_bidder).file["modelGroups"][0]


def test_explain_score_a_gateway_and_a_file_agree(folder, tmp_path):
    log, terms = folder / "alike.parquet", ["--auction", "first", "--models", folder / "models"]

    def scored(*options):
        floorcast("score", log, *terms, *options, "--out", tmp_path / "scored.parquet")
        return pl.read_parquet(tmp_path / "scored.parquet")

    def exported(*options):
        floorcast("export", "prebid", log, *terms, *options, "--out", tmp_path / "floors.json")
        return json.loads((tmp_path / "floors.json").read_text())["modelGroups"][0]

    single, by_bidder = scored(), scored("--bidders")
    single_file, bidder_file = exported(), exported("--bidders")
    names = [name.removeprefix("floor_for_") for name in by_bidder.select("^floor_for_.*$").columns]
    floors = by_bidder.select("^floor_for_.*$").to_numpy()
    assert ((floors > 0) & (floors < 0.2)).any(), "small floors are the ones that a file loses"
    with Gateway(folder / "models", tmp_path / "gateway") as gateway:
        for code in PLACEMENTS:
            row = single["placement_id"].index_of(code)
            impression = {"placement": {"id": code}, "current_floor": single["current_floor"][row]}
            request = pb.GetFloorsRequest(auction=1, impressions=[impression | {"bidders": names}])
            (answer,) = gateway.stub.GetFloors(request).floors
            served = {each.bidder: each.floor for each in answer.bidder_floors}

            assert served == dict(zip(names, floors[row], strict=True))
            assert served == {n: floor_in(bidder_file, adUnitCode=code, bidder=n) for n in names}
            assert answer.floor == single["recommended_floor"][row]
            assert answer.floor == floor_in(single_file, adUnitCode=code)
            assert answer.floor == floor_in(bidder_file, adUnitCode=code, bidder="stranger")

    shown = floorcast("explain", log, "--row", row + 1, *terms).stdout
    assert f"The floor is {answer.floor:g} USD" in shown
    lines = re.findall(r"^\W*(dsp\d+)\D+([\d.]+)", shown, re.MULTILINE)
    assert {name: float(floor) for name, floor in lines} == served


@pytest.mark.parametrize("by_bidder", [False, True])
@pytest.mark.parametrize("log", ["alike.parquet", "varied.parquet"])
@pytest.mark.parametrize(
    ("risk", "config"),
    [
        (None, {}),
        (0.3, {}),
        (None, {"policy": {"max_risk": 0.15}}),
        (None, {"policy": {"max_step": 0.25, "min_floor": 0.05}}),
        (0.4, {"policy": {"ladder": LADDER}}),
        (None, {"prebid": {"max_rules": 12}}),
    ],
)
def test_a_rules_floor_is_among_those_of_what_it_covers(folder, log, by_bidder, risk, config):
    group = model_group(folder, log, by_bidder, risk, **config)
    rules = {tuple(key.split("|")): floor for key, floor in group["values"].items()}
    rows = pl.read_parquet(folder / log).drop("floor", "bids")
    pricer = local_pricer(folder / "models", Settings(**config), Auction.FIRST, pytest.fail)
    if by_bidder:
        names = [*known_bidders(pricer), "stranger"]
        floors = price_bidders(pricer, rows, names, risk).floors
    else:
        names, floors = ["*"], price_table(pricer, rows, Auction.FIRST, risk)[:, :1].to_numpy()

    covered = {}
    for (row, place), floor in np.ndenumerate(floors):
        values = {"adUnitCode": rows["placement_id"][row], "bidder": names[place]}
        rule = matching_rule(rules, [values[field] for field in group["schema"]["fields"]])
        covered.setdefault(rule, set()).add(round(floor, 4))
    assert len(covered) > 1
    for rule, own in covered.items():
        assert min(own) <= rules[rule] <= max(own), rule
        # While there is room for another rule, no floor is a compromise that need not be.
        assert len(own) == 1 or log == "varied.parquet" or "prebid" in config, rule


def test_explain_says_what_it_lacked_and_what_it_took_instead(folder, tmp_path):
    def said(*fields, policy=""):
        (tmp_path / "floorcast.toml").write_text(f"[policy]\n{policy}")
        options = ["--models", folder / "models", "--config", tmp_path / "floorcast.toml"]
        options += [word for field in ("placement_id=top", *fields) for word in ("--set", field)]
        shown = floorcast("explain", "--auction", "first", *options).stdout
        return " ".join(shown.split()).partition("It fails")[0]

    bare = said()
    assert "No current_floor was given, so it took 0" in bare
    assert "took them as unknown: country." in bare
    policy = "default_floor = 0.3\nrules = [{device = 'tv', min_floor = 2}]"
    configured = said(policy=policy)
    assert "so it took the configured default_floor, 0.3 USD" in configured
    assert "No device was given, so no guardrail that names one applies" in configured
    assert "took" not in said("current_floor=0.3", "country=us", "device=pc", policy=policy)
