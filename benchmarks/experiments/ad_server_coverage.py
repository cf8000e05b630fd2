"""How often `uplift --ad-server` covers the true change in total revenue."""

import argparse

import numpy as np

from floorcast.scratch import scratch_folder
from tests.markets.ad_server import header_test, report_by_arm
from tests.markets.experiments import uplift_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()

    covered: dict[str, list[bool]] = {"log": [], "report by arm": []}
    with scratch_folder(None) as folder:
        for seed in range(options.seed, options.seed + options.tests):
            header, server, truth = header_test(seed, options.rows)
            for name, added in zip(covered, (server, report_by_arm(server)), strict=True):
                added.write_parquet(path := folder / "added.parquet")
                change = uplift_of(header, ad_server=[path]).arms["model"].revenue
                covered[name].append(change.low <= truth <= change.high)
    for name, each in covered.items():
        print(f"with the ad server's {name:15}covers {np.mean(each):.1%}")


if __name__ == "__main__":
    main()
