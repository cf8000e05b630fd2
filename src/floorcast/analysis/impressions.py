"""What each stored row earned, and whose it was."""

from floorcast.auction import PRICE_TOLERANCE
from floorcast.logs.schema import FEATURE_COLUMNS
from floorcast.store.sql import Sql, joined

CONTROL, EXPLORE = "control", "explore"


def impressions(rows: Sql) -> Sql:
    """The rows, with these columns too.

    - `requests`: how many impressions the row stands for.
    - `best_header_bid`, or 0, and `header_bid`: what that earns if the impression goes unsold. The
      pricing rule that sets a floor for Ad Manager's exchange blocks lower header bids too.
    - `earned`: the revenue of one impression.
    - `user_key`, which may be null, and `request_key`: hashes that name nobody. The rows of a
      report are one request for each time and kind of impression.
    """
    features = joined(t"{name:name}" for name in FEATURE_COLUMNS)
    return t"""(
        SELECT *, coalesce(count, 1) AS requests,
            coalesce(list_max(header_bids), 0) AS best_header_bid,
            if(demand = 'exchange' AND best_header_bid < floor - {PRICE_TOLERANCE},
                0, best_header_bid) AS header_bid,
            if(sold, price, header_bid) AS earned,
            if(trim(user_id) != '', hash(hash(trim(user_id))), NULL) AS user_key,
            CASE WHEN request_id IS NOT NULL THEN hash(request_id)
                WHEN count IS NOT NULL THEN hash(hash(timestamp, {features}))
                ELSE hash(hash(_row + 1)) END AS request_key
        FROM {rows}
    )"""
