import pytest

from floorcast.auction import Auction
from floorcast.model_store.pause import pause, paused_traffic, read_brake, resume


def test_each_auction_is_paused_and_resumed_by_itself(tmp_path):
    assert paused_traffic(tmp_path) == paused_traffic(tmp_path / "absent") == frozenset()
    pause(tmp_path, Auction.FIRST, "losing")
    pause(tmp_path, Auction.SECOND, "losing")
    assert paused_traffic(tmp_path) == set(Auction)
    resume(tmp_path, Auction.FIRST)
    assert paused_traffic(tmp_path) == {Auction.SECOND}
    assert read_brake(tmp_path, Auction.FIRST).since > read_brake(tmp_path, Auction.SECOND).since


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe\x00",
        b"[]",
        b'{"format_version": 2, "paused": false, "since": "2026-01-05", "reason": ""}',
        b'{"format_version": 1, "paused": 0, "since": "2026-01-05", "reason": ""}',
        b'{"format_version": 1, "paused": false, "since": "soon", "reason": ""}',
    ],
)
def test_an_unreadable_file_counts_as_paused_until_resumed(tmp_path, content):
    (tmp_path / "first_price.brake.json").write_bytes(content)
    assert paused_traffic(tmp_path) == {Auction.FIRST}
    assert "cannot be read" in read_brake(tmp_path, Auction.FIRST).reason
    resume(tmp_path, Auction.FIRST)
    assert not paused_traffic(tmp_path)
