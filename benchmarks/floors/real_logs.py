"""Pinball loss and failure rate of first-price floors on a later file with true top bids.

python -m benchmarks.floors.real_logs TRAIN.csv TEST.csv
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.ingest.logs import read_log
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from tests.stores import load_impressions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", default="landscape")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    log = read_log([arguments.train], Settings())
    pricer = pricer_from(log, Auction.FIRST, arguments.model, arguments.seed)
    test = load_impressions([arguments.test], Settings())
    print("risk  pinball  promised  real failure rate")
    for risk in (0.1, 0.3, 0.5):
        answers = price_table(pricer, test, Auction.FIRST, risk)
        margin = (test["true_top_bid"] - answers["recommended_floor"]).to_numpy()
        pinball = np.maximum(risk * margin, (risk - 1) * margin).mean()
        promised = answers["failure_rate"].mean()
        print(f"{risk:4}  {pinball:7.4f}  {promised:8.3f}  {(margin < 0).mean():.3f}")


if __name__ == "__main__":
    main()
