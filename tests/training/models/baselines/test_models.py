"""Each model, trained on data drawn from its own assumptions."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.model_store.model import load_model
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.settings import Settings
from floorcast.training import in_memory
from floorcast.training.catalogue import ModelSpec, model_spec
from floorcast.training.data.build import build_dataset
from floorcast.training.export import export
from floorcast.training.in_memory import model_in_memory
from floorcast.training.train import fit_model

FIRST, SECOND, SETTINGS, ROWS = Auction.FIRST, Auction.SECOND, Settings(), 16_000
CELLS = pl.DataFrame({"device": list("aabb"), "placement_id": list("xyxy")})
# A scale for each cell: one that the placement alone sets, and one that takes both fields.
ADDITIVE, CROSSED = np.array([1, 2, 1, 2]), np.array([1, 2, 2, 1])
QUICK = "max_epochs=5,learning_rate=0.01,field_dropout=0"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(in_memory, "BATCH_ROWS", 16)


def draw(law, scales, floors):
    rng = np.random.default_rng(0)
    cell = rng.integers(0, len(CELLS), ROWS)
    top = np.floor(100 * scales[cell] * law.rvs(ROWS, random_state=rng)) / 100
    floor = np.round(rng.uniform(*floors, ROWS), 2)
    log = CELLS[cell].with_columns(floor=floor, sold=top >= floor, bid=top)
    return log.with_columns(price=pl.when("sold").then("bid"))


def trained(model, auction, log, folder):
    data = build_dataset([log], SETTINGS.train, folder, 0)
    spec = model_spec(model, auction, SETTINGS.train, to_serve=False)
    return fit_model(spec, data, auction, 0), data


def pricer_of(fit, data, exported_to=None):
    spec = ModelSpec("baseline", type(fit.network), fit.network.options, {})
    auction, model = fit.network.auction, model_in_memory(fit, spec, data, "USD")
    if exported_to:
        export(fit, None, model, data, exported_to)
        ids, unexported, model = data.ids(data.sample[:50]), model, load_model(exported_to, auction)
        curves = model.engine.curves(ids)
        assert curves == pytest.approx(unexported.engine.curves(ids), abs=2e-3)
        assert (curves[:, :, -1] == 1).all() and (np.diff(curves) >= -1e-6).all()
    return Pricer(SETTINGS, {auction: model})


def floors_at(pricer, auction, risk):
    return price_table(pricer, CELLS, auction, risk)["recommended_floor"].to_numpy()


@pytest.mark.parametrize(
    ("model", "law", "shape", "scales"),
    [
        ("ps:", stats.weibull_min(1.7), 1.7, ADDITIVE),
        ("ps-f:distribution='exponential',", stats.expon(), 1, CROSSED),
        ("ps-fhb:distribution='log-logistic',shape=3,", stats.fisk(3), 3, CROSSED),
        ("ps-nhb:", stats.weibull_min(2.2), 2.2, CROSSED),
    ],
    ids=["ps", "ps-f", "ps-fhb", "ps-nhb"],
)
def test_survival_models_recover_shape_and_scales_and_are_served(
    model, law, shape, scales, tmp_path
):
    # With one bidder the price is the floor, so the censoring says nothing of the bid.
    log = draw(law, scales, (0.02, 4)).with_columns(price=pl.when("sold").then("floor"))
    fit, data = trained(model + QUICK, SECOND, log, tmp_path)
    assert float(fit.network.shape) == pytest.approx(shape, rel=0.1)
    # ps-f has the graph of ps-fhb, so one export tests both.
    pricer = pricer_of(fit, data, None if model.startswith("ps-f:") else tmp_path / "1")
    for risk in (0.27, 0.6):
        assert floors_at(pricer, SECOND, risk) == pytest.approx(scales * law.ppf(risk), rel=0.15)
    with pytest.raises(ModelError, match="cannot tell what a floor earns"):
        price_table(pricer, CELLS, SECOND, objective="revenue")


def test_header_bids_regularise_only_where_they_add_to_the_outcome(tmp_path):
    log = draw(stats.expon(), ADDITIVE, (0.02, 4)).with_columns(header_bids=[0.5, 2.0])
    data = build_dataset([log], SETTINGS.train, tmp_path, 0)
    spec = model_spec("ps-fhb:unsold_header_weight=2,sold_header_weight=3", SECOND, SETTINGS.train)
    network, rows = (
        spec.network(data, SECOND, spec.options, np.random.default_rng(0)),
        data.sample,
    )
    expected = np.where(
        rows["sold"], 3 * (rows["price"].to_numpy() < 2), 2 * (rows["floor"].to_numpy() > 0.5)
    )
    assert (network.labels(rows)["header_weight"] == expected).all()


def test_qd_cox_keeps_its_risk_among_all_impressions_and_is_served(tmp_path):
    law = stats.lognorm(0.7)
    fit, data = trained(f"qd-cox:{QUICK}", FIRST, draw(law, CROSSED, (0.01, 2)), tmp_path)
    pricer = pricer_of(fit, data, tmp_path / "1")
    for risk in (0.1, 0.2, 0.25, 0.3, 0.4, 0.5):
        failure = law.cdf(floors_at(pricer, FIRST, risk) / CROSSED)
        assert risk - 0.07 < failure.mean() <= risk + 0.03
        assert failure == pytest.approx(risk, abs=0.13)
    with pytest.raises(ModelError, match="cannot tell what a floor earns"):
        price_table(pricer, CELLS, FIRST, objective="revenue")


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        ("mve:", 0.03),
        ("bootstrap:members=2,", 0.04),
        ("qd:", 0.08),
        ("lube:", 0.15),
    ],
)
def test_baselines_recover_the_quantiles_of_uncensored_bids(model, tolerance, tmp_path):
    law = stats.lognorm(0.7)
    fit, data = trained(model + QUICK, FIRST, draw(law, CROSSED, (0, 0)), tmp_path)
    # The other graphs are exported by other tests.
    pricer = pricer_of(fit, data, tmp_path / "1" if "bootstrap" in model else None)
    for risk in (0.1, 0.3, 0.5):
        failure = law.cdf(floors_at(pricer, FIRST, risk) / CROSSED)
        assert failure == pytest.approx(risk, abs=tolerance)
        # Coverage over all impressions is all that qd and lube aim for, hence their tolerance.
        assert failure.mean() <= risk + 0.03


def test_a_price_only_baseline_trains_and_exports(tmp_path):
    log = draw(stats.logistic(2, 0.4), np.ones(4), (0.02, 4))
    log = log.with_columns(price=pl.when("sold").then("floor"))
    pricer = pricer_of(*trained("observed-reserve", SECOND, log, tmp_path), tmp_path / "1")
    failure, _ = probe_table(pricer, CELLS, SECOND, [1.5, 2, 3])
    assert failure == pytest.approx(
        np.tile(stats.logistic(2, 0.4).cdf([1.5, 2, 3]), (4, 1)), abs=0.02
    )


@pytest.mark.parametrize(("model", "scales"), [("ov-linear", ADDITIVE), ("ov-net", CROSSED)])
def test_objective_variables_find_the_best_floor(model, scales, tmp_path):
    # One bidder, uniform up to 2 * scale: a floor r earns r * (1 - r / (2 * scale)).
    log = draw(stats.uniform(0, 2), scales, (0, 0)).with_columns(top_bid="bid", second_bid=0.0)
    options = f"{model}:{QUICK},temperature=30,spread=0.15"
    pricer = pricer_of(*trained(options, SECOND, log, tmp_path))
    assert floors_at(pricer, SECOND, None) == pytest.approx(scales, rel=0.15)


def test_models_refuse_what_they_cannot_learn_from_or_serve(tmp_path):
    wins = draw(stats.expon(), ADDITIVE, (0.02, 1)).filter("sold")
    for model, auction in (("ps", SECOND), ("kaplan-meier", SECOND), ("qd-cox", FIRST)):
        with pytest.raises(ModelError, match="unsold rows"):
            trained(model, auction, wins, tmp_path)
    with pytest.raises(ModelError, match="second_bid"):
        trained("ov-net", SECOND, wins, tmp_path)
    with pytest.raises(FloorcastError, match="floorcast compare"):
        model_spec("ov-net", SECOND, SETTINGS.train)
