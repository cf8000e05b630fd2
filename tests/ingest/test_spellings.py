"""Logs as people save them read the same as the clean file, or say what is ambiguous."""

from datetime import UTC, datetime

import pytest

from floorcast.errors import FloorcastError
from floorcast.settings import Settings
from tests.stores import load_impressions

CLEAN = (
    "timestamp,placement_id,header_bids,floor,sold,price\n"
    "2026-01-25T14:30:00Z,5103,0.25|0.5,0.5,true,1.2\n"
    "2026-01-25T14:30:00Z,12,,1.125,false,\n"
)
HEAD, _, BODY = CLEAN.partition("\n")
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other header": "Timestamp,Placement ID,headerBids,FLOOR, Sold,Price\n" + BODY,
    "TRUE": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "yes": CLEAN.replace("true", "yes").replace("false", "No"),
    "1": CLEAN.replace("true", "1").replace("false", "0"),
    "dollars": CLEAN.replace("1.2\n", "$1.20\n").replace("1.125", "1.125 USD"),
    "null words": CLEAN.replace("false,", "false,NULL").replace("12,,", "12,N/A,"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "title": "Floors, by price\nCurrency,USD\n\n" + CLEAN,
    "repeated header": CLEAN.replace("1.2\n", f"1.2\n{HEAD}\n"),
    "float ids": CLEAN.replace("5103", "5103.0").replace(",12,", ",12.0,"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}
TIMES = [
    "1769351400", "1769351400000", "1769351400000000", "1769351400.0", "46047.6041666667",
    "2026-01-25 14:30:00", "2026-01-25 14:30", "2026-01-25T09:30:00-05:00",
    "2026-01-25 14:30:00+00",
    "2026-01-25 14:30:00.000 UTC", "2026-01-25-14:30:00", "2026/01/25 14:30:00", "20260125143000",
    "25.01.2026 14:30", "25/01/2026 14:30:00", "1/25/2026 2:30 PM", "1/25/26 14:30",
    "25 Jan 2026 14:30", "January 25th, 2026 2:30 pm", "Sun, 25 Jan 2026 14:30:00 GMT",
]  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def read(text, **logs):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return load_impressions([tmp_path / "log.csv"], Settings(logs=logs))

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_reads_as_the_clean_one(read, way):
    assert read(SAVED[way]).equals(read(CLEAN))


@pytest.mark.parametrize("time", TIMES)
def test_spellings_of_a_time(read, time):
    assert read(f'timestamp\n"{time}"\n').item() == datetime(2026, 1, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize("time", ["1.76935E+12", "12345", "2026-13-01", "14:30"])
def test_what_is_not_a_time_is_not_read_as_one(read, time):
    with pytest.raises(FloorcastError, match="line 2, column timestamp"):
        read(f"timestamp\n{time}\n")


def test_an_ambiguous_date_needs_another_date_or_the_setting(read):
    text = "timestamp\n01/02/2026\n"
    with pytest.raises(FloorcastError, match=r"line 2, column timestamp: '01/02/2026'.*day_first"):
        read(text)
    assert read(text, day_first=False).item().month == 1
    assert read(text + "13/02/2026\n").item(0, 0).month == 2


def test_an_ambiguous_price_needs_another_price_or_the_setting(read):
    text = 'min_floor\n"1,250"\n'
    with pytest.raises(FloorcastError, match=r"'1,250' is ambiguous; set decimal_comma"):
        read(text)
    assert read(text, decimal_comma=True).item() == 1.25
    assert read(text + "0.5\n").item(0, 0) == 1250
    assert read(text + '"1.234,5"\n')["min_floor"].to_list() == [1.25, 1234.5]


def test_ids_that_look_like_numbers_stay_text(read):
    ids = ["007", "7", "1e3", "12345678901234567890123", "7.0"]
    assert read("user_id\n" + "\n".join(ids))["user_id"].to_list() == ids
