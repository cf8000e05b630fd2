import gzip
from datetime import UTC, datetime

import pytest

from floorcast.errors import FloorcastError
from floorcast.ingest.gam.data_transfer import import_gam
from floorcast.pricing.pricer import Pricer
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from floorcast.store import parts
from tests.commands import floorcast
from tests.gam.transfer_files import GAM, gam_settings, write_transfer
from tests.stores import load_log

EXCHANGE, HEADER, REQUESTS = "NetworkBackfillImpressions", "NetworkImpressions", "NetworkRequests"
WIN = {"EstimatedBackfillRevenue": "0.002"}
UNFILLED = {"IsFilledRequest": "false"}


def run(folder, **changes):
    out = folder / ".log.parquet"
    imported = import_gam([folder], gam_settings(**changes), out, lambda *_: None)
    return load_log([out], Settings()), imported


def at(second, targeting="fc_floor=0.50"):
    return {"Time": f"2026-01-05-09:30:{second:02}", "CustomTargeting": targeting}


@pytest.mark.parametrize("delimiter", "^,")
def test_each_kind_of_row_becomes_its_outcome(tmp_path, delimiter):
    bids = "hb_pb=1.20;hb_pb_appnexus=1.20;hb_pb_improvedigital=0.70;hb_pb_cat_dur=9.00_news_30s"
    files = {
        EXCHANGE: [WIN | at(3, f"fc_floor=0.50;{bids}"), WIN | {"DealType": "Preferred deal"}],
        HEADER: [
            {"OrderId": 77} | at(1, "hb_pb=0.30;hb_pb=2.50;fc_floor=0.5"),
            {"OrderId": 77} | at(1),
            {"OrderId": 5},
        ],
        REQUESTS: [UNFILLED | at(2, "not_fc_floor=9;fc_floor=4"), {"IsFilledRequest": "true"}],
        "NetworkBackfillRequests": [{"IsFilledRequest": "true"}],
    }
    for kind, rows in files.items():
        write_transfer(tmp_path, kind, rows, delimiter)
    log, imported = run(tmp_path)
    assert log.select("current_floor", "floor", "sold", "price", "header_bids").rows() == [
        (0.5, 2.5, False, None, [0.3, 2.5]),
        (4.0, 4.0, False, None, None),
        (0.5, 1.2, True, 2.0, [1.2, 0.7]),
    ]
    assert set(log["demand"]) == {"exchange"}
    assert imported.lines()[:5] == [
        "Kept 3 rows: 1 exchange wins, 1 header wins, 1 unfilled requests",
        "Left out 2 rows: direct sales",
        "Left out 1 row: header wins with no key that holds their bid",
        "Left out 1 row: filled requests, which the impression files cover",
        "Ignored 1 files of other kinds, such as NetworkBackfillRequests_1234_20260105_09.gz",
    ]


def test_fields_take_the_shared_vocabulary(tmp_path):
    keys = "channel=tech;channel=news;section=ai;fc_arm=explore;fc_floor=0.5"
    video = {"UserId": "0", "AdUnitId": "9", "RequestedAdUnitSizes": "640x480v"} | at(1)
    write_transfer(tmp_path, EXCHANGE, [WIN | at(0, keys), WIN | video])
    log, _ = run(tmp_path)
    assert {
        "timestamp": datetime(2026, 1, 5, 14, 30, tzinfo=UTC),
        "country": "us",
        "region": "nj",
        "os": "ios",
        "browser": "safari",
        "device": "mobile",
        "domain": "news.example",
        "page_url": "https://www.news.example/a/1",
        "channel": "tech",
        "section": "ai",
        "arm": "explore",
    }.items() <= log.row(0, named=True).items()
    assert log.select("user_id", "placement_id", "media_type", "ad_size").rows() == [
        ("CAESEu7", "/1234/news/top", "banner", "300x600"),
        (None, "9", "video", "640x480"),
    ]


def test_a_header_bid_that_the_exchange_did_not_have_to_beat_is_not_the_floor(tmp_path):
    write_transfer(tmp_path, EXCHANGE, [WIN | at(0, "fc_floor=0.5;hb_pb=3.00")])
    assert run(tmp_path)[0]["floor"].to_list() == [0.5]


def test_the_reserve_price_is_a_floor_but_none_is_guessed(tmp_path):
    write_transfer(tmp_path, EXCHANGE, [WIN | {"SellerReservePrice": "0.75"}])
    log, imported = run(tmp_path, floor_key=None)
    assert log["floor"].to_list() == [0.75]
    assert any("no NetworkRequests file" in line for line in imported.lines())

    write_transfer(tmp_path, REQUESTS, [UNFILLED | {"SellerReservePrice": "0"}])
    with pytest.raises(FloorcastError, match=r"1 unfilled requests have no .*floor_key is not set"):
        run(tmp_path, floor_key=None)
    with pytest.raises(FloorcastError, match="none has the targeting key 'flr'"):
        run(tmp_path, floor_key="flr")


def test_house_ads_are_unsold_and_are_asked_about(tmp_path):
    write_transfer(tmp_path, EXCHANGE, [{"EstimatedBackfillRevenue": "0.0005"} | at(0)])
    write_transfer(tmp_path, HEADER, [{"OrderId": 99} | at(n) for n in range(1, 10)])
    write_transfer(tmp_path, REQUESTS, [{"IsFilledRequest": "true"}] * 9)
    log, imported = run(tmp_path)
    assert log["floor", "price"].rows() == [(0.5, 0.5)] + [(0.5, None)] * 9
    assert imported.lines()[0] == "Kept 10 rows: 1 exchange wins, 9 house ads"
    assert "orders such as 99" in "".join(run(tmp_path, house_orders=None)[1].lines())


def test_a_header_line_item_is_not_the_publishers_floor(tmp_path):
    rows = [("hb_pb=1.42", 1.39), ("hb_pb=0.30", 0.75), ("site=x", 0)]
    wins = [WIN | at(n, keys) | {"SellerReservePrice": r} for n, (keys, r) in enumerate(rows)]
    write_transfer(tmp_path, EXCHANGE, wins)
    write_transfer(tmp_path, HEADER, [{"OrderId": 77} | at(4, "hb_pb=3.00")])
    floors = run(tmp_path, floor_key=None)[0]["current_floor", "floor"].rows()
    assert floors == [(None, 1.42), (0.75, 0.75), (0, 0), (None, 3)]


def test_header_bids_under_other_keys_are_read_or_stop_the_import(tmp_path):
    write_transfer(tmp_path, EXCHANGE, [WIN | at(0, "fc_floor=0.1;mnetbidprice=1.20")])
    wins = [{"OrderId": 77} | at(1, "fc_floor=0.1;hb_pb=0.20;crt_pb=1.50")] * 50
    wins += [{"OrderId": 77} | at(2, "fc_floor=0.1;own.bid=2.50")] * 5
    write_transfer(tmp_path, HEADER, wins)
    with pytest.raises(FloorcastError, match=r"5 of 55 header wins.*like prices: own.bid$"):
        run(tmp_path)
    floors = run(tmp_path, header_keys=["Own.Bid"])[0]["floor"]
    assert floors.to_list() == [1.2] + [1.5] * 50 + [2.5] * 5


@pytest.mark.parametrize("ladder", [None, [n / 20 for n in range(100)]])
def test_an_explored_floors_centre_comes_from_its_key_or_is_missed(tmp_path, ladder):
    gam, experiment = GAM | {"centre_key": "fc_c"}, {"explore": 1, "control": 0}
    settings = Settings(gam=gam, policy={"ladder": ladder}, experiment=experiment)
    asked = pb.GetFloorsRequest(id="r", auction=1)
    for n in range(50):
        asked.impressions.add(id=str(n), current_floor=1.5)
    answers = pb.GetFloorsResponse.FromString(
        Pricer(settings, {}).answer(asked.SerializeToString())
    )
    keys = "fc_floor={0.floor:.2f};fc_arm={0.arm};fc_c={0.explore_centre:.4f}"
    write_transfer(tmp_path, REQUESTS, [UNFILLED | at(0, keys.format(f)) for f in answers.floors])

    def imported(gam):
        out = tmp_path / "log.csv"
        notes = import_gam([tmp_path], Settings(gam=gam), out, lambda *_: None).notes
        log = load_log([out], Settings())
        out.unlink()
        return log, " ".join(notes)

    log, notes = imported(gam)
    assert log["floor"].n_unique() > 5 and "centre_key" not in notes
    assert log["explore_centre"].to_list() == [1.5] * 50
    assert "50 explored rows do not say" in imported(GAM)[1]


def test_header_bids_that_did_not_serve_are_noticed(tmp_path):
    write_transfer(tmp_path, REQUESTS, [UNFILLED | at(0, "fc_floor=2;hb_pb=1.00")])
    assert "1 unsold impressions had a header bid" in "".join(run(tmp_path)[1].lines())


def test_unzipped_files_are_read_once(tmp_path):
    zipped = write_transfer(tmp_path, EXCHANGE, [WIN])
    for path in (zipped.with_suffix(""), tmp_path / f"{EXCHANGE}_1234_20260105_10"):
        path.write_bytes(gzip.decompress(zipped.read_bytes()))
    (tmp_path / "README").write_text("Monday's files")
    assert run(tmp_path)[0].height == 2


def test_a_revenue_share_is_refused_with_its_reason():
    with pytest.raises(ValueError, match="remove revenue_share"):
        gam_settings(revenue_share=0.8)


def test_pages_without_the_key_lose_their_wins_with_their_losses(tmp_path):
    untagged = at(9, "") | {"SellerReservePrice": "0.1"}
    write_transfer(tmp_path, EXCHANGE, [WIN | at(1), WIN | untagged])
    write_transfer(tmp_path, REQUESTS, [UNFILLED | at(2), UNFILLED | at(9, "")])
    log, imported = run(tmp_path)
    assert log["sold"].to_list() == [True, False]
    assert "Left out 2 rows: the files do not hold their floor" in imported.lines()


@pytest.mark.parametrize("key", ["time_zone", "header_orders"])
def test_settings_that_cannot_be_guessed_are_asked_for(tmp_path, key):
    write_transfer(tmp_path, EXCHANGE, [WIN])
    write_transfer(tmp_path, HEADER, [{"OrderId": 77}])
    with pytest.raises(FloorcastError, match=f"set {key}"):
        run(tmp_path, **{key: None})


def test_a_few_broken_rows_are_skipped_and_more_are_an_error(tmp_path):
    broken = {"EstimatedBackfillRevenue": "lots"}
    write_transfer(tmp_path, EXCHANGE, [broken, *[WIN] * 999])
    log, imported = run(tmp_path)
    assert "line 2, column EstimatedBackfillRevenue: 'lots'" in imported.skipped.examples[0]
    write_transfer(tmp_path, EXCHANGE, [broken, WIN | {"Time": "noon"}, *[WIN] * 999])
    with pytest.raises(FloorcastError, match="2 of 1,001 rows are broken"):
        run(tmp_path)
    assert load_log([tmp_path / ".log.parquet"], Settings()).equals(log)
    assert len(list(tmp_path.iterdir())) == 2


def test_the_log_is_in_time_order_with_wins_and_losses_mixed(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 200)
    write_transfer(tmp_path, EXCHANGE, [WIN | at(n % 7) for n in range(700)])
    write_transfer(tmp_path, REQUESTS, [UNFILLED | at(n % 7) for n in range(700)])
    log, _ = run(tmp_path)
    assert log.height == 1400
    assert log["timestamp"].is_sorted()
    assert 0.3 < log["sold"].head(100).mean() < 0.7


def test_urls_reach_the_log_without_what_names_a_person(tmp_path):
    url = "https://ann:p@secret@news.example/a;jsessionid=secret#secret"
    write_transfer(tmp_path, EXCHANGE, [WIN | {"RefererURL": url}])
    log, _ = run(tmp_path)
    assert log["page_url", "domain"].row(0) == ("https://news.example/a", "news.example")
    assert "secret" not in str(log.rows())


def test_a_file_that_came_twice_counts_once(tmp_path):
    rows = [WIN | {"KeyPart": f"k{n}", "TimeUsec2": 1767623400000001} for n in range(3)]
    path = write_transfer(tmp_path, EXCHANGE, rows)
    path.with_name(f"copy of {path.name}").write_bytes(path.read_bytes())
    log, _ = run(tmp_path, time_zone=None)
    assert log["timestamp"].to_list() == [datetime(2026, 1, 5, 14, 30, 0, 1, tzinfo=UTC)] * 3


def test_the_command_takes_files_with_only_a_header(tmp_path):
    files = [write_transfer(tmp_path, EXCHANGE, [WIN]), write_transfer(tmp_path, HEADER, [])]
    config = tmp_path / "floorcast.toml"
    config.write_text('[gam]\ntime_zone = "UTC"\nfloor_key = "fc_floor"')
    done = floorcast("import", "gam", *files, "--config", config, "--out", tmp_path / "log.csv")
    assert done.stdout.startswith("Kept 1 row: 1 exchange wins")
    assert load_log([tmp_path / "log.csv"], Settings())["price"].to_list() == [2]
