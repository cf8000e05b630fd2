"""How each bidder treats floors, from the log's random floors and from its days."""

import math
from dataclasses import replace

from floorcast.analysis.audit.results import Bidder
from floorcast.climbing.findings import notches_in, pacing_in
from floorcast.climbing.trials import MOST_EXPLORED, MOST_ROWS, Trials
from floorcast.logs.bids import entries_of
from floorcast.measurement.bidder_response import complete_entries, response_evidence
from floorcast.measurement.habits import Habits
from floorcast.model_store.bidders import Evidence
from floorcast.store.sampling import drawn
from floorcast.store.store import Store


def with_habits(bidders: list[Bidder], store: Store) -> list[Bidder]:
    explored = int(store.counts.filter(arm="explore")["reported"].sum())
    of_explored, of_all = MOST_EXPLORED / max(explored, 1), MOST_ROWS / store.count
    draws, days = Trials(), Trials()
    for trials, where in (
        (draws, t"arm = 'explore' AND {drawn(min(of_explored, 1))}"),
        (days, drawn(min(of_all, 1))),
    ):
        for chunk in store.chunks(t"(FROM {store.usable('learning')} WHERE {where})"):
            trials.add(chunk)
    rows = draws.explored
    entries = complete_entries(rows).with_columns(
        header_bid=rows["header_bid"].gather(entries_of(rows["bids"])["row"])
    )
    responses = dict(response_evidence(entries.drop_nulls("centre"))["bidder", "evidence"].rows())
    notches, pacing = (
        dict(each[:, :2].rows()) for each in (notches_in(rows), pacing_in(days.rows))
    )
    return [
        replace(
            each,
            habits=Habits.of(
                Evidence(responses.get(each.name, Evidence.TOO_LITTLE)),
                notches.get(each.name, math.nan),
                math.nan,
                pacing.get(each.name, math.nan),
                crowds=each.follows_floor == "seems to",
            ),
        )
        for each in bidders
    ]
