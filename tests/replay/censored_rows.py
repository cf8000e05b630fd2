"""A linear model with normal noise, hidden below random floors."""

import numpy as np

WEIGHTS, SPREAD = np.array([0.4, 0.5, -0.3]), 0.7


def censored_rows(rows):
    rng = np.random.default_rng(rows)
    features = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    real, floors = rng.normal(features @ WEIGHTS, SPREAD), rng.normal(0.1, 0.5, rows)
    return features, np.maximum(real, floors), real < floors
