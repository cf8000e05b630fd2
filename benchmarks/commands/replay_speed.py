"""Rows a second for each filter and for a whole replay, beside a Kalman filter in numpy."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.replay import _filters
from floorcast.replay.estimators import DRIFT, FORGETTING, WIDTH
from floorcast.replay.scoring import replay, top_bids
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks


def numpy_kalman(features: np.ndarray, values: np.ndarray) -> None:
    weights, covariance, drift = np.zeros(WIDTH), np.eye(WIDTH), DRIFT * np.eye(WIDTH)
    for x, value in zip(features, values, strict=True):
        covariance += drift
        reach = covariance @ x
        gain = reach / (x @ reach + 1)
        weights += gain * (value - x @ weights)
        covariance -= np.outer(gain, reach)


def show(name: str, rows: int, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name:36}{rows / (time.perf_counter() - start):>14,.0f} rows/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows

    chunks = list(simulate_chunks(Market(0), Auction.FIRST, rows))
    bids = top_bids(chunks, Auction.FIRST, Skipped())
    values, censored = bids["value"].to_numpy(), bids["censored"].to_numpy()
    features = np.column_stack([np.ones(rows), *(np.roll(values, n) for n in range(1, WIDTH))])
    for estimator in (
        _filters.TruncatedGaussian(FORGETTING),
        _filters.RecursiveLeastSquares(WIDTH, FORGETTING),
        _filters.KalmanRegression(WIDTH, FORGETTING, DRIFT),
        _filters.CensoredKalman(WIDTH, FORGETTING, DRIFT),
    ):
        show(type(estimator).__name__, rows, partial(estimator.run, features, values, censored))
    few = rows // 20
    show("Kalman in numpy", few, lambda: numpy_kalman(features[:few], values[:few]))
    show(
        "All seven, with lags and scoring",
        rows,
        lambda: replay(top_bids(chunks, Auction.FIRST, Skipped()), "USD"),
    )


if __name__ == "__main__":
    main()
