"""How fast `import prebid` reads what the real prebid.js sends. It needs Node.

python -m benchmarks.commands.prebid_import [--rows 500000]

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


def report(ad_units, auctions):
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
            seconds, megabytes = measure(folder, program, *arguments)
        size = sum(map(len, lines)) // (ad_units * AUCTIONS)
        print(
            f"{name}, {ad_units} a page: {rows / seconds:,.0f} rows/s, {megabytes:,.0f} MB, "
            f"{size:,} bytes a row"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    for ad_units in (1, 10):
        report(ad_units, max(rows // ad_units, 1))


if __name__ == "__main__":
    main()
