"""Trains throwaway models for the benchmarks."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.pricing.pricer import Pricer
from floorcast.settings import Settings
from floorcast.training.train import train


def pricer_from(log: Iterable[pl.DataFrame], auction: Auction, model="landscape", seed=0) -> Pricer:
    with tempfile.TemporaryDirectory() as folder:
        trained = train(log, auction, Path(folder), Settings(), model, seed)
    return Pricer(Settings(), {auction: trained.model})
