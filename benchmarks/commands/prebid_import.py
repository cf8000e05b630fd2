"""How fast `import prebid` reads what the real prebid.js sends. It needs Node.

python -m benchmarks.commands.prebid_import [--rows 500000] [--beside PROGRAM]

A page has one ad unit or ten, and three bidders. Its events are repeated to make up the rows, each
time with another id, time, page, browser and prices.
"""

import argparse
import random
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.commands.each_command import measure
from tests.prebid.pages import ADAPTER, BANNER, VIDEO, ad_unit, set_up, visit

AUCTIONS = 300


def varied(events, count):
    rng = random.Random(0)
    for number in range(count):
        line = rng.choice(events).replace('"auctionId":"', f'"auctionId":"{number}-', 1)
        time = 1_767_623_400_000 + 10 * number + rng.randrange(3000)
        line = re.sub(r'"timestamp":\d+', f'"timestamp":{time}', line, count=1)
        line = line.replace("/story?", f"/story/{rng.randrange(100_000)}?")
        line = line.replace("jsdom/", f"Chrome/{rng.randrange(200)}.")
        yield re.sub(r'("cpm":\d+\.\d\d)', rf"\g<1>{rng.randrange(10_000)}", line)


def report(ad_units, auctions, others):
    page = {
        "adUnits": [ad_unit(f"unit-{n}", BANNER | VIDEO, "abc") for n in range(ad_units)],
        "floors": {"schema": {"fields": ["mediaType"]}, "values": {"banner": 1, "video": 5}},
        "scripts": [*set_up(), ADAPTER],
        "auctions": AUCTIONS,
        "countries": ["USA", "DEU", "FRA", "BRA", "IND", "JPN"],
        "bidRate": 0.15,
    }
    events = visit(page)[0]["events"]
    program, rows = Path(sys.executable).with_name("floorcast"), auctions * ad_units
    for name, is_short in (("The page's script", True), ("Whole events", False)):
        lines = [each for each in events if ('bidRequests":[' in each) == is_short]
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "events.jsonl").open("w") as stream:
                stream.writelines(varied(lines, auctions))
            arguments = "import", "prebid", "events.jsonl", "--out", "log.parquet"
            runs = [measure(folder, each, *arguments) for each in (program, *others)]
        size = sum(map(len, lines)) // (ad_units * AUCTIONS)
        print(f"{name}, {ad_units} a page, {size:,} bytes a row")
        for each, (seconds, megabytes) in zip((program, *others), runs, strict=True):
            print(f"  {rows / seconds:9,.0f} rows/s{megabytes:7,.0f} MB  {each}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="other builds to time")
    options = parser.parse_args()
    for ad_units in (1, 10):
        report(ad_units, max(options.rows // ad_units, 1), options.beside)


if __name__ == "__main__":
    main()
