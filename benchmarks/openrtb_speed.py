"""What a bid request costs in one process, beside the native request for the same impressions.

The transport adds the same to both.

python -m benchmarks.openrtb_speed MODELS REQUEST.json...
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from floorcast.auctions.kind import Auction
from floorcast.integrations.openrtb import answer_openrtb, warm_up
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.store import load_latest
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings

CALLS = 1000


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=5)) / CALLS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("requests", type=Path, nargs="+")
    asked, settings = parser.parse_args(), Settings()
    pricer = Pricer(settings, {kind: load_latest(asked.models, kind, settings) for kind in Auction})
    warm_up()
    shared = {"auction": pb.AUCTION_FIRST_PRICE, "risk": 0.2}
    for path in asked.requests:
        request = pb.GetOpenRtbFloorsRequest(bid_request=path.read_text(), **shared)
        call = partial(answer_openrtb, pricer.answer, settings, request)
        message = pb.GetFloorsRequest(impressions=call().impressions, **shared).SerializeToString()
        native = microseconds(partial(pricer.answer, message))
        print(f"OpenRTB {microseconds(call):5.0f} µs   native {native:5.0f} µs   {path.name}")


if __name__ == "__main__":
    main()
