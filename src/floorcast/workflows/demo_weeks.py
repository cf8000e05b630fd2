"""The demo's trap, and the way out: floors in a market whose bidders learn."""

import copy
from dataclasses import replace
from pathlib import Path

import polars as pl

from floorcast.analysis.settled.verdict import settled_verdicts
from floorcast.auction import Auction
from floorcast.ingest.logs import store_of
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.model import Model
from floorcast.progress import Progress
from floorcast.reports.table import Table, cell
from floorcast.reports.uplift_tables import interval
from floorcast.settings import Settings
from floorcast.simulation.learning.market import LearningMarket, MarketShape
from floorcast.simulation.responses import BidderKind
from floorcast.training.train import train
from floorcast.workflows.rehearsal import Rehearsal

KINDS = [BidderKind.LEARNS] * 4 + [BidderKind.BOTH, BidderKind.FIXED]
TRAP_WEEKS, CLIMBING_WEEKS = 3, 6
# The first week explores this much, so that a small market has enough random floors.
EXPLORING = Settings.model_validate({"experiment": {"explore": 0.3}})


def trap_and_way_out(folder: Path, rows: int, seed: int, progress: Progress) -> tuple[str, Table]:
    """`rows` are those of a week. The same network is run without its climb, and then with it."""
    market = LearningMarket(
        seed, MarketShape(KINDS, placements=18, countries=1, auctions=rows // 7 + 1)
    )
    baseline = _week(Rehearsal(market, EXPLORING, by_bidder=True), None)
    model = train(baseline, Auction.FIRST, folder, Settings(), seed=seed, progress=progress).model
    trap, way_out = (Rehearsal(copy.deepcopy(market), Settings(), by_bidder=True) for _ in range(2))

    progress("Trusting what floors earn at once", 0, None)
    forgetful = replace(model, climb=None)
    last = [_week(trap, forgetful) for _ in range(TRAP_WEEKS)][-1]
    seeming, lost = _against_control(last), trap.settled_gain(forgetful)

    logs = list(baseline)
    for week in range(CLIMBING_WEEKS):
        progress("Holding steps, week by week", week, CLIMBING_WEEKS)
        model = way_out.next_model(model, logs[-7:])
        logs += _week(way_out, model)
    gained = way_out.settled_gain(model)
    with store_of(logs, Settings(), Skipped()) as store:
        settled = settled_verdicts(store).get(Auction.FIRST)
    verdict = (
        f"In a simulated market whose bidders learn, floors chosen by what they earn at once "
        f"seemed to gain {seeming:+.1%}, and really earned {lost:+.1%} against the publisher's "
        f"own. After {CLIMBING_WEEKS} weeks of held steps, floorcast's earned {gained:+.1%}."
    )
    cells = [
        ["Chosen by what they earn at once", cell(seeming, "+.1%"), cell(None), cell(lost, "+.1%")],
        [
            "floorcast's, by held steps",
            cell(_against_control(logs[-7:]), "+.1%"),
            interval(settled.gain.uplift) if settled else cell(None),
            cell(gained, "+.1%"),
        ],
    ]
    note = (
        "Bidders learn from all arms together, so control cannot show what they have learned. "
        "Held-out cells can. Only a simulation knows the last column."
    )
    columns = ["Floors", "Against control", "Against held-out cells", "Once settled"]
    return verdict, Table("When bidders learn", columns, cells, note)


def _week(rehearsal: Rehearsal, model: Model | None) -> list[pl.DataFrame]:
    return [rehearsal.run_day(model) for _ in range(7)]


def _against_control(logs: list[pl.DataFrame]) -> float:
    earned = pl.col("price").fill_null(0)
    ratio = earned.filter(arm="model").mean() / earned.filter(arm="control").mean()
    return float(pl.concat(logs).select((ratio - 1).fill_null(float("nan"))).item())
