"""A market of two placements, and a model that knows it exactly, with no training."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import norm

from floorcast.auction import Auction, settle
from floorcast.features._hasher import hash_value
from floorcast.features._vocabulary import Vocabulary
from floorcast.model_store.manifest import Curve, Manifest
from floorcast.model_store.model import Model

MEDIANS, SPREAD = {"cheap": 0.5, "<b>dear</b>": 1.5}, 0.6
TICKS = np.unique(np.r_[0, np.geomspace(1, 3000, 200).round()]).astype(int)
TRAINED_TO = datetime(2026, 1, 1, tzinfo=UTC)
TRUE_BIDS = ["true_top_bid", "true_second_bid"]


def known_log(auction=Auction.SECOND, rows=4000, seed=0, soft_floor=0.0):
    """Two log-normal bidders, whose bids are rounded down to cents."""
    rng = np.random.default_rng(seed)
    placement = rng.choice(list(MEDIANS), rows, p=[0.6, 0.4])
    median = np.vectorize(MEDIANS.get)(placement)
    bids = np.floor(100 * median * rng.lognormal(0, SPREAD, (2, rows))) / 100
    second, top = np.sort(bids, axis=0)
    floor = np.round(median * rng.uniform(0.3, 2, rows), 2)
    sold, price = settle(auction, floor, top, second, soft_floor)
    header = np.round(rng.uniform(0.05, 0.2, rows), 2)
    return pl.DataFrame(
        {
            "timestamp": pl.repeat(datetime(2026, 1, 2, tzinfo=UTC), rows, eager=True),
            "user_id": [f"user-{n}" for n in rng.integers(0, 500, rows)],
            "device": rng.choice(["mobile", "desktop"], rows),
            "placement_id": placement,
            "header_bids": [[bid] if bid > 0.15 else None for bid in header.tolist()],
            "floor": floor,
            "soft_floor": np.full(rows, soft_floor),
            "sold": sold,
            "price": pl.Series(np.where(sold, price, np.nan), nan_to_null=True),
            "true_top_bid": top,
            "true_second_bid": second,
        }
    )


class KnownEngine:
    def __init__(self, vocabulary, auction, optimism):
        self.by_id = np.zeros((len(vocabulary), 2, len(TICKS)), np.float32)
        for placement, median in MEDIANS.items():
            one = norm.cdf(np.log(TICKS.clip(1e-9) / 100 / median / optimism) / SPREAD)
            rank = np.searchsorted(
                vocabulary.keys, np.uint64(hash_value("placement_id", placement))
            )
            self.by_id[len(vocabulary.columns) + rank] = one**2, 1 - (1 - one) ** 2
        self.by_id = self.by_id[:, : 1 + (auction is Auction.SECOND)].copy()

    def curves(self, ids, time_remaining=None):
        return self.by_id[ids[:, 1]]


def known_model(auction=Auction.SECOND, optimism=1.0, name="known"):
    """It knows users 0 to 99, and believes that bids are `optimism` times what they are."""
    keys = [hash_value("placement_id", each) for each in MEDIANS]
    keys += [hash_value("user_id", f"user-{n}") for n in range(100)]
    vocabulary = Vocabulary(["user_id", "placement_id"], np.sort(np.array(keys, np.uint64)))
    manifest = Manifest(
        model=name,
        auction=auction,
        currency="USD",
        demand=None,
        columns=vocabulary.columns,
        curves=(Curve.TOP, Curve.SECOND)[: 1 + (auction is Auction.SECOND)],
        supports_revenue=True,
        ticks=TICKS.tolist(),
        ticks_per_unit=100,
        smooth_log_prices=np.log(TICKS.clip(0.5) / 100).tolist(),
        supported_range=(0, 30),
        media_types=(hash_value("media_type", "banner"),),
        trained_at=TRAINED_TO,
        rows=1,
        latest_row=TRAINED_TO,
        validation_loss=0,
        hyperparameters={},
    )
    return Model(Path("1"), manifest, vocabulary, KnownEngine(vocabulary, auction, optimism))
