"""How fast `import prebid` reads what the real prebid.js sends. It needs Node.

python -m benchmarks.commands.prebid_import [--rows 500000]

A page has ten ad units and three bidders. Its events are repeated to make up the rows.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.commands.each_command import measure
from tests.prebid.pages import BANNER, OLD_SCRIPT, VIDEO, ad_unit, set_up, visit

AD_UNITS, AUCTIONS = 10, 300


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    repeats = max(parser.parse_args().rows // (AD_UNITS * AUCTIONS), 1)
    page = {
        "adUnits": [ad_unit(f"unit-{n}", BANNER | VIDEO, "abc") for n in range(AD_UNITS)],
        "floors": {"schema": {"fields": ["mediaType"]}, "values": {"banner": 1, "video": 5}},
        "scripts": [*set_up(), OLD_SCRIPT],
        "auctions": AUCTIONS,
        "bidRate": 0.15,
    }
    events = visit(page)[0]["events"]
    program, rows = Path(sys.executable).with_name("floorcast"), repeats * AD_UNITS * AUCTIONS
    for name, is_short in (("The page's script", True), ("Whole events", False)):
        lines = "".join(each for each in events if ('bidRequests":[' in each) == is_short)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "events.jsonl").open("w") as stream:
                stream.writelines([lines] * repeats)
            arguments = "import", "prebid", "events.jsonl", "--out", "log.parquet"
            seconds, megabytes = measure(folder, program, *arguments)
        size = len(lines) // (AD_UNITS * AUCTIONS)
        print(f"{name}: {rows / seconds:,.0f} rows/s, {megabytes:,.0f} MB, {size:,} bytes a row")


if __name__ == "__main__":
    main()
