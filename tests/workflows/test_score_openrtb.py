import json
from functools import partial

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from floorcast.workflows.score_openrtb import score_openrtb
from tests.commands import floorcast

SETTINGS = Settings(policy={"min_floor": 0.75}, rates={"EUR": 2})
REQUEST = (
    '{"id":"é","imp":[{"id":"1","bidfloor":0.10,"pmp":{"deals":[{"bidfloor":2.50}]}},'
    '{"id":"2","bidfloor":1.0e1,"bidfloorcur":"JPY"}],"ext":{"n":123456789012345678901234567890}}'
)
PRICED = REQUEST.replace("0.10", "0.75").replace("}]}}", '}]},"bidfloorcur":"USD"}')


def score(folder, text, name, out, write_back=True):
    (folder / name).write_text(text, encoding="utf-8")
    price = partial(price_table, Pricer(SETTINGS, {}), auction=Auction.FIRST)
    score_openrtb(folder / name, folder / out, price, SETTINGS, write_back)
    return (folder / out).read_text(encoding="utf-8")


def test_writing_back_changes_only_the_floors(tmp_path):
    assert score(tmp_path, f"{REQUEST}\n\n{REQUEST}", "in.jsonl", "out.jsonl") == f"{PRICED}\n" * 2


def test_lower_floors_of_formats_and_sizes_are_raised_too(tmp_path):
    def request(*floors):
        own, *sizes = (
            {"ext": {"bidfloor": floor, "bidfloorcur": currency}}
            for floor, currency in zip(floors[1:], ["USD", "EUR", "USD", "JPY"], strict=True)
        )
        imp = {"bidfloor": floors[0], "bidfloorcur": "USD", "video": own}
        return {"imp": [imp | {"banner": {"format": [*sizes, {"w": 1}]}}]}

    written = score(tmp_path, json.dumps(request(0.2, 0.4, 0.3, 9, 0.1)), "in.json", "out.json")
    assert json.loads(written) == request(0.75, 0.75, 0.375, 9, 0.1)


@pytest.mark.parametrize("shape", ["{}", "[{}]", "[{0},{0}]"])
def test_a_json_file_keeps_its_shape(tmp_path, shape):
    indented = json.dumps(json.loads(shape.format(REQUEST)), indent=4)
    written = score(tmp_path, indented, "in.json", "out.json")
    assert json.loads(written) == json.loads(shape.format(PRICED))


def test_a_bad_request_is_named_by_line_and_nothing_is_written(tmp_path):
    with pytest.raises(FloorcastError, match=r"in.jsonl, line 2: bid_request.imp\[0\].bidfloor"):
        score(tmp_path, f"{REQUEST}\n{REQUEST.replace('0.10', '-1')}\n", "in.jsonl", "out.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


def test_the_command_tells_bid_requests_from_a_log(tmp_path):
    source, out = tmp_path / "in.json", tmp_path / "out.csv"
    source.write_text(json.dumps(json.loads(REQUEST), indent=2))
    floorcast("score", source, "--auction", "first", "--models", tmp_path, "--out", out)
    assert pl.read_csv(out).select("impression_id", "recommended_floor", "reason").rows() == [
        (1, 0.1, "no_model"),
        (2, 10, "no_rate"),
    ]
