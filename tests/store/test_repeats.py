from unittest.mock import patch

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.ingest import logs
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.store import staging
from tests.stores import load_log

IDS = st.sampled_from(["1", "11", "111"])
ROWS = st.tuples(
    st.sampled_from(["first", "second"]), st.sampled_from("ab"), IDS, IDS, st.booleans()
)
SCHEMA = dict.fromkeys(["auction", "publisher_id", "request_id", "impression_id"], pl.String) | {
    "sold": pl.Boolean
}


@settings(max_examples=25)
@given(st.lists(st.lists(ROWS, max_size=30), max_size=4), st.sampled_from([1, 1000]))
def test_the_first_sale_or_else_the_first_row_stays_however_the_rows_are_split(chunks, room):
    rows, chosen = [row for chunk in chunks for row in chunk], {}
    for number, (*key, sold) in enumerate(rows):
        if tuple(key) not in chosen or sold > rows[chosen[tuple(key)]][-1]:
            chosen[tuple(key)] = number
    frames = (pl.DataFrame(chunk, SCHEMA, orient="row") for chunk in chunks)
    with (
        patch.object(staging, "PART_ROWS", room),
        logs.store_of(frames, Settings(), Skipped()) as store,
    ):
        kept = store.database.table(t"FROM {store.rows}")[list(SCHEMA)].rows()
    assert kept == [rows[number] for number in sorted(chosen.values())]


def test_the_same_ids_are_new_in_another_auction_or_from_another_publisher(tmp_path):
    (tmp_path / "1.csv").write_text(
        "auction,publisher_id,domain,request_id,impression_id,floor,sold,price\n"
        "first,a,,r,1,1,no,\nsecond,a,,r,1,2,no,\nfirst,b,,r,1,3,no,\n"
        "first,,x.example,r,1,4,no,\nfirst,,y.example,r,1,5,no,\nfirst,a,z.example,r,1,6,no,\n"
    )
    assert load_log([tmp_path], Settings())["floor"].to_list() == [1, 2, 3, 4, 5]


def test_a_win_replaces_an_unsold_report_in_any_file_and_order(tmp_path):
    header = "request_id,impression_id,floor,sold,price\n"
    (tmp_path / "1.csv").write_text(header + "a,1,1,no,\nb,1,1,yes,3\n")
    (tmp_path / "2.csv").write_text(header + "a,1,1,yes,2\nb,1,1,no,\n")
    assert load_log([tmp_path], Settings())["request_id", "price"].rows() == [("b", 3), ("a", 2)]
