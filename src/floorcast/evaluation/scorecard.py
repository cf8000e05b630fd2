"""Scores one model on a log, chunk by chunk, through the path that the gateway uses."""

from dataclasses import replace

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError, RequestError
from floorcast.evaluation.bidder_change import bidder_change
from floorcast.evaluation.bidders import BidderSamples
from floorcast.evaluation.bids import Bids, bids_of
from floorcast.evaluation.calibration import CalibrationTally
from floorcast.evaluation.floor_change import FloorChange, FloorChangeTally
from floorcast.evaluation.forecasts import ForecastTally, tested_prices
from floorcast.evaluation.placements import SAMPLE_ROWS, placement_curves
from floorcast.evaluation.results import Evaluation, RowCounts, why_missing
from floorcast.evaluation.revenue import Revenue, RevenueTally
from floorcast.evaluation.risks import RISKS, CoverageTally, RiskTally
from floorcast.evaluation.sums import GROUPS, mean_of
from floorcast.features.fields import POSITION
from floorcast.features.table import impressions_of
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import prices_in, with_absent
from floorcast.measurement.bidder_response import complete_bids
from floorcast.model_store.model import Model
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.bidder_table import asked_in, known_bidders, price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows
from floorcast.protos._decision import DECISION_COLUMNS
from floorcast.settings import Settings

FEWEST_SINGLE_SHARE = 0.01


class Scorecard:
    """`floors_only` is for a model that chooses floors but has no failure rates to judge."""

    def __init__(self, model: Model, settings: Settings, floors_only: bool = False) -> None:
        self._model, self._auction, self._floors_only = model, model.manifest.auction, floors_only
        # A model is judged before it is switched on, so the switches do not hide its floors.
        live = {
            "policy": settings.policy.model_copy(update={"off": None}),
            "experiment": settings.experiment.model_copy(update={"shadow": False}),
        }
        self._pricer = Pricer(settings.model_copy(update=live), {self._auction: model})
        self._known_values = np.sort(model.vocabulary.keys)
        self._counts, self._forecasts = RowCounts(), ForecastTally()
        self._calibration, self._sample = CalibrationTally(), EvenSample(SAMPLE_ROWS)
        sold = {risk: CoverageTally() for risk in RISKS}
        # Rows with true bids are replayed apart, and if there are any, only they are reported.
        self._risks = {
            kind: [RiskTally(self._auction, r, sold[r]) for r in RISKS] for kind in (False, True)
        }
        self._floor_change = FloorChangeTally(self._pricer, self._auction)
        self._revenue = {kind: RevenueTally() for kind in (False, True)}
        self._bidders = BidderSamples(model.bidders) if model.bidders else None

    def add(self, chunk: pl.DataFrame) -> None:
        for log in chunk.iter_slices(BATCH_ROWS):
            self._add(self._with_one_floor(log) if {"bids", "floor"} <= set(log.columns) else log)

    def _with_one_floor(self, log: pl.DataFrame) -> pl.DataFrame:
        """The rows that can judge a single floor. The bidders' own samples get them all."""
        log = log.with_columns(complete_bids(log))
        if self._bidders:
            self._bidders.add(log)
        if (single := log.filter(~pl.col("mixed"))).height > FEWEST_SINGLE_SHARE * log.height:
            self._counts.by_bidder += log.height - single.height
            return single.drop("bids")
        # With no such rows, all that can be told is whether a bid met the highest of the floors.
        highest = pl.coalesce("highest", "floor")
        sold = (pl.col("price") >= highest).fill_null(False)
        return log.drop("bids", "arm", strict=False).with_columns(
            floor=highest, sold=sold, price=pl.when(sold).then("price")
        )

    def _add(self, log: pl.DataFrame) -> None:
        groups, segments = self._describe(log)
        bids = bids_of(log, self._auction, groups)
        tested = tested_prices(bids)
        predicted = PredictedRows(self._pricer, log, self._auction)
        promised, _ = predicted.probe(np.nan_to_num(tested))
        familiar = ~np.isnan(promised[:, 0])
        if not familiar.all():
            self._counts.unfamiliar += int((~familiar).sum())
            self.add(log.filter(familiar))
            return
        self._count(log, bids)
        kinds = {kind: rows for kind in (False, True) if (rows := bids.has_true_bid == kind).any()}
        if self._auction is Auction.SECOND:
            self._replay(predicted, bids, kinds)
        if self._floors_only:
            return
        self._sample.add(log)
        self._floor_change.add(log)
        self._forecasts.add(bids, tested, promised)
        promise, failed = promised[:, 0].copy(), ~bids.sold
        for level, risk in enumerate(RISKS):
            floors, soft_floors, failure, _ = _answers(predicted, risk, "risk")
            for kind, rows in kinds.items():
                tally = self._risks[kind][level]
                tally.add(bids.where(rows), floors[rows], soft_floors[rows], failure[rows])
            # A row that had no floor is judged at the one served for one of the risks.
            turn = ~bids.has_outcome & (np.arange(log.height) % len(RISKS) == level)
            if turn.any():
                promise[turn], failed[turn] = failure[turn], bids.fails(floors)[0][turn]
        self._calibration.add(segments, groups, promise, failed)

    def _replay(self, predicted: PredictedRows, bids: Bids, kinds: dict[bool, Flags]) -> None:
        for kind, rows in kinds.items():
            self._revenue[kind].add_baselines(bids.where(rows))
        if self._model.manifest.supports_revenue:
            floors, soft_floors, _, earned = _answers(predicted, None, "revenue")
            earned = np.full_like(earned, np.nan) if self._floors_only else earned
            for kind, rows in kinds.items():
                tally = self._revenue[kind]
                tally.add_model(bids.where(rows), floors[rows], soft_floors[rows], earned[rows])

    def _describe(self, log: pl.DataFrame) -> tuple[np.ndarray, pl.DataFrame]:
        """Each row's group for confidence intervals, and its segments."""
        log = with_absent(log, "user_id", "placement_id", "device")
        users = log["user_id"]
        hashes = impressions_of(users.to_frame()).hashes[:, POSITION["user_id"]]
        named = (users.fill_null("") != "").to_numpy()
        turns = self._counts.rows + np.arange(log.height)
        groups = np.where(named, (hashes % GROUPS).astype(np.int64), turns % GROUPS)
        left, right = (np.searchsorted(self._known_values, hashes, s) for s in ("left", "right"))
        user = pl.Series(["no id", "new", "known"]).gather(named * (1 + (left < right)))
        segments = {"placement": log["placement_id"], "device": log["device"], "user": user}
        return groups, pl.DataFrame(segments)

    def _count(self, log: pl.DataFrame, bids: Bids) -> None:
        counts, trained_to = self._counts, self._model.manifest.latest_row
        counts.rows += log.height
        counts.with_outcomes += int(bids.has_outcome.sum())
        counts.sold += int(bids.sold.sum())
        counts.with_floors += int((bids.floor > 0).sum())
        counts.with_true_bids += int(bids.has_true_bid.sum())
        if trained_to and "timestamp" in log:
            counts.before_training_ended += int((log["timestamp"] < trained_to).sum())

    def against(self, other: Scorecard | None) -> FloorChange | None:
        """What its floors would earn against another model's, or else against the current ones."""
        if self._bidders and self._bidders.explored_by_bidder:
            return self._against_by_bidder(self._bidders.drawn.rows(), other)
        sample = self._sample.rows()
        floors, others = self._floors(sample)
        if other:
            others = other._floors(sample)[0]
        if not (known := ~np.isnan(floors + others)).any():
            return None
        return self._floor_change.result(sample.filter(known), floors[known], others[known])

    def _against_by_bidder(self, log: pl.DataFrame, other: Scorecard | None) -> FloorChange | None:
        if np.isnan(current := self._floors(log)).all():
            return None
        names = known_bidders(self._pricer)
        asked = asked_in(log, names)
        floors = price_bidders(self._pricer, log, names, asked=asked).floors
        if other:
            others = price_bidders(other._pricer, log, names, asked=asked).floors
        else:
            others = np.where(asked, current[1][:, None], np.nan)
        rows = np.asarray(~np.isnan(others).all(axis=1))
        return bidder_change(self._pricer, log.filter(rows), names, floors[rows], others[rows])

    def _floors(self, log: pl.DataFrame) -> Floats:
        """[2, rows]: the floors that the settings give, and the current ones. NaN for none."""
        parts = []
        for rows in log.iter_slices(BATCH_ROWS):
            predicted = PredictedRows(self._pricer, rows, self._auction)
            try:
                floors, default = (
                    _answers(predicted, None, None)[0],
                    predicted.limits(None, None)["default_floor"],
                )
            except (
                ModelError,
                RequestError,
            ):  # The settings leave it to each request to give a risk.
                return np.full((2, log.height), np.nan)
            current = prices_in(rows, "current_floor")
            parts.append([floors, np.where(np.isnan(current), default, current)])
        return np.hstack(parts)

    def result(self) -> Evaluation:
        counts, manifest = self._counts, self._model.manifest
        if not counts.rows:
            raise FloorcastError("there are no rows of a media type that the model was trained on")
        kind, whole = counts.with_true_bids > 0, not counts.wins_only
        forecasting = not self._floors_only
        risks = [tally.result(not whole) for tally in self._risks[kind] if forecasting]
        forecasts = self._forecasts.result() if whole else []
        replayed = whole and self._auction is Auction.SECOND
        revenue = self._revenue[kind].result() if replayed else None
        if whole and forecasting and (change := self.against(None)):
            revenue = replace(revenue or Revenue(), against_current=change)
        evaluation = Evaluation(
            manifest.model,
            self._model.version,
            self._auction,
            self._pricer.settings.currency,
            manifest.bidders_respond,
            counts,
            forecasts[0].log_loss if forecasts else None,
            mean_of([each.pinball_loss for each in risks]),
            forecasts,
            self._calibration.result() if whole else None,
            risks,
            revenue,
            placement_curves(self._sample.rows(), self._pricer, self._auction)
            if whole and forecasting
            else [],
            missing={},
            bidders=self._bidders.bidders() if self._bidders else [],
        )
        evaluation.missing = why_missing(evaluation, manifest.supports_revenue)
        return evaluation


def _answers(predicted: PredictedRows, risk: float | None, objective: str | None) -> list[Floats]:
    answers = predicted.price(risk, objective)
    names = ("floor", "soft_floor", "failure_rate", "expected_revenue")
    return [answers[:, DECISION_COLUMNS.index(name)].copy() for name in names]
