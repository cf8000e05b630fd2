"""What an estimator predicts for a batch of rows: a distribution for each."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, ndtr

from floorcast.arrays import Floats

MEDIAN_KNOTS = 128


class Forecast(Protocol):
    def median(self) -> Floats: ...

    def below(self, values: Floats) -> Floats:
        """Each row's chance of lying below its entry in `values`."""


@dataclass(frozen=True)
class Normal:
    mean: Floats
    spread: Floats

    def median(self) -> Floats:
        return self.mean

    def below(self, values: Floats) -> Floats:
        return np.asarray(ndtr((values - self.mean) / self.spread))

    def mean_below(self, values: Floats) -> Floats:
        return self.mean - self.spread * mills_ratio((values - self.mean) / self.spread)


@dataclass(frozen=True)
class AdditiveHazards:
    """P(y < steps[k]) = exp(-features · hazards[k]). Above the last step it is 1."""

    steps: Floats
    hazards: Floats
    features: Floats

    def median(self) -> Floats:
        knots = np.unique(np.linspace(0, len(self.steps) - 1, MEDIAN_KNOTS).astype(int))
        # Counting the knots below the median copes with a curve that is not monotone.
        passed = (self.features @ self.hazards[knots].T >= np.log(2)).sum(axis=1)
        return np.asarray(self.steps[knots[np.maximum(passed - 1, 0)]])

    def below(self, values: Floats) -> Floats:
        padded = np.vstack([self.hazards, np.zeros(self.hazards.shape[1])])
        hazard = np.einsum("ij,ij->i", self.features, padded[np.searchsorted(self.steps, values)])
        return np.asarray(np.exp(-np.maximum(hazard, 0)))


def mills_ratio(z: Floats) -> Floats:
    """φ(z) / Φ(z)."""
    return np.asarray(np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2 * np.pi))
