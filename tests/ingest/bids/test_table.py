import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from floorcast.errors import FloorcastError
from floorcast.ingest.bids.table import import_bids
from floorcast.progress import no_progress
from floorcast.settings import Settings
from floorcast.store import parts
from tests.stores import load_log

HEADER = "request_id,impression_id,bidder,floor,bid"


def market(seed=0, auctions=600, own_floors=True):
    """Four bidders. The seed decides only who bids what."""
    before, rng, size = np.random.default_rng(99), np.random.default_rng(seed), 4 * auctions
    auction = np.arange(size) // 4
    floors = before.choice([0.5, 1.0, 1.5], size)
    return pl.DataFrame(
        {
            "request_id": [f"r{n // 2}" for n in auction],
            "impression_id": auction % 2,
            "timestamp": 1_767_571_200 + auction,
            "placement_id": [f"p{n % 3}" for n in auction],
            "bidder": list("abcd") * auctions,
            "floor": floors if own_floors else floors[auction],
            "bid": np.where(rng.random(size) < 0.4, rng.lognormal(0, 0.6, size).round(2), np.nan),
        }
    ).fill_nan(None)


def test_auctions_are_settled_as_a_plain_loop_would_in_any_order_and_memory(run, monkeypatch):
    table = market()
    log, said = run(table)
    assert "Warning" not in said
    for row, start in zip(log.to_dicts(), range(0, table.height, 4), strict=True):
        rows = table[start : start + 4].select("bidder", "floor", "bid").rows()
        offers = [bid for _, floor, bid in rows if bid and bid >= floor]
        assert (row["sold"], row["price"]) == (bool(offers), max(offers, default=None))
        assert row["floor"] == min(floor for _, floor, _ in rows)
        assert [tuple(entry.values())[:3] for entry in row["bids"]] == rows
    monkeypatch.setattr(parts, "PART_ROWS", 300)
    monkeypatch.setattr("floorcast.ingest.formats.tables.CHUNK_ROWS", 200)
    assert_frame_equal(run(table.sample(fraction=1, shuffle=True, seed=1), "log.csv")[0], log)


def test_floors_and_fields_are_the_same_whoever_bids(run):
    def before_the_auction(seed):
        won = (pl.col("bid") >= pl.col("floor")).any().over("request_id", "impression_id")
        table = market(seed).with_columns(
            ad_size=pl.when(pl.col("bid") > 1).then(pl.lit("300x600")).otherwise(pl.lit("300x250")),
            media_type=pl.when(won).then(pl.lit("banner")),
        )
        log, said = run(table)
        assert "column ad_size: it differs" in said
        assert "column media_type: it is empty" in said
        return log.drop("sold", "price", "top_bid", "bids")

    assert_frame_equal(before_the_auction(1), before_the_auction(2))


def test_a_table_without_its_rows_for_no_bid_is_noticed(run):
    log, said = run(market().drop_nulls("bid"))
    assert all(each in said for each in ("no rows for no bid", "empty ones", "whole placement"))
    assert log["floor"].unique().to_list() == [0.5]
    log, said = run(market(own_floors=False).drop_nulls("bid"))
    assert (log["floor"].n_unique(), "whole placement" in said) == (3, False)
    some = (pl.col("bidder") != "b") | pl.col("bid").is_not_null()
    assert "no bid from b." in run(market().filter(some))[1]


def test_a_table_without_its_empty_auctions_is_noticed(run):
    said = run(market().filter(pl.col("bid").count().over("request_id", "impression_id") > 0))[1]
    assert "seem to be missing" in said
    assert "rows for no bid" not in said


def test_a_floor_that_only_bids_have_is_refused(run):
    told = pl.when(pl.col("bid").is_not_null()).then("floor")
    with pytest.raises(FloorcastError, match="whether it bid or not"):
        run(market().with_columns(floor=told.otherwise(0)))
    with pytest.raises(FloorcastError, match="line 2, column floor: an empty cell"):
        run(market().with_columns(floor=told))


def test_a_broken_row_takes_its_auction_with_it(run):
    log, said = run(market().write_csv() + "r0,0,1767571200,p0,e,1,lots\n")
    assert log.height == 599
    assert "Left out 4 rows: in the same auction" in said


def test_names_currencies_repeats_and_a_left_join(run):
    log, said = run(
        "Auction,placement_id,SSP,floor,CPM,currency,arm,explore_centre\n"
        "1,top, IX ,1,1.5,EUR,explore,0.5\n1,top,ix,1,1.1,EUR,explore,0.5\n"
        "1,top,b,4,3.5,USD,explore,3\n1,side,b,1,0.4,USD,,\n2,top,,1,,USD,,\n3,top,b,1,0,USD,,\n",
        logs={"columns": {"request_id": "Auction", "bidder": "SSP", "bid": "CPM"}},
        rates={"EUR": 2},
    )
    assert log["floor", "price", "top_bid", "explore_centre"].rows() == [
        (2, 3, 3, 1),
        (1, None, 0.4, None),
        (1, None, None, None),
        (1, None, None, None),
    ]
    assert [[tuple(each.values()) for each in bids] for bids in log["bids"]] == [
        [("b", 4, 3.5, 3), ("ix", 2, 3, 1)],
        [("b", 1, 0.4, None)],
        [],
        [("b", 1, None, None)],
    ]
    assert "Left out 1 row: a bidder's lesser" in said


def test_a_second_price_is_the_next_offer_or_the_winners_floor(run):
    rows = "1,1,a,1,5,2\n1,1,b,1,2,2\n2,1,a,3,5,2\n2,1,b,1,2,2\n3,1,a,1,5,2\n3,1,b,4,3,2\n"
    assert run(f"{HEADER},auction\n{rows}")[0]["price"].to_list() == [2, 3, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("request_id,bidder,floor\n1,a,1\n", "no column is named bid"),
        (f"{HEADER}\n", "no rows"),
        (f"{HEADER}\n,1,a,1,2\n", "column request_id"),
        (f"{HEADER}\n1,1,,1,2\n", "column bidder"),
        (f"{HEADER}\n" + "".join(f"1,1,b{n},1,\n" for n in range(201)), "limit is 200"),
    ],
    ids=range(5),
)
def test_bad_tables_are_refused_and_nothing_is_written(run, tmp_path, text, cause):
    with pytest.raises(FloorcastError, match=cause):
        run(text)
    assert [path.name for path in tmp_path.iterdir()] == ["bids.csv"]


def test_an_auction_may_be_split_over_files_of_several_formats(run, tmp_path):
    table, folder = market(auctions=30), tmp_path / "parts"
    folder.mkdir()
    table[::3].write_csv(folder / "a.csv")
    table[1::3].write_ndjson(folder / "b.jsonl")
    table[2::3].write_parquet(folder / "c.parquet")
    import_bids([folder], Settings(), tmp_path / "whole.jsonl", no_progress)
    assert_frame_equal(load_log([tmp_path / "whole.jsonl"], Settings()), run(table)[0])
