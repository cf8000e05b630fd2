import numpy as np
import pytest

from floorcast.auction import Auction, revenue, settle


@pytest.mark.parametrize(
    ("auction", "floor", "top", "second", "soft", "expected"),
    [
        ("first", 1, 3, 2, 0, (True, 3)),
        ("first", 3, 3, 2, 0, (True, 3)),
        ("first", 3.01, 3, 2, 0, (False, 0)),
        ("first", 0, 0, 0, 0, (False, 0)),
        ("second", 1, 3, 2, np.nan, (True, 2)),
        ("second", 2.5, 3, 2, 0, (True, 2.5)),
        ("second", 1, 3, np.nan, 0, (True, 1)),
        ("second", 1, 3, 2, 2.5, (True, 2.5)),
        ("second", 1, 3, 2, 4, (True, 3)),
        ("second", 0, np.nan, np.nan, 4, (False, 0)),
    ],
)
def test_settle(auction, floor, top, second, soft, expected):
    assert settle(Auction(auction), floor, top, second, soft) == expected


def test_an_unsold_impression_earns_its_header_bid():
    assert revenue([True, False, False], [2, np.nan, np.nan], [1, 1, np.nan]).tolist() == [2, 1, 0]
