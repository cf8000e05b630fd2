"""A bid table that was logged under an exported floors file."""

import polars as pl

# For each group, what bidders a and b are told at the top. At the side it is twice that.
GROUPS = {
    "control-v3-f1": (1.0, 1.0),
    "model-v3-f1": (0.4, 2.0),
    "explore-v3-f1-s0": (0.2, 4.0),
    "explore-v3-f1-s2": (0.3, 3.0),
    "explore-v3-f1-s6": (0.6, 1.5),
    "explore-v3-f1-s8": (0.8, 1.0),
}


def table(groups=GROUPS):
    rows = [
        (f"{group} {place}", f"floorcast-{group}", place, bidder, scale * floor, bid)
        for place, scale in (("top", 1), ("side", 2))
        for group, floors in groups.items()
        for bidder, floor, bid in zip("ab", floors, (None, 2.5), strict=True)
    ]
    names = ["request_id", "modelVersion", "placement_id", "bidder", "floor", "bid"]
    return pl.DataFrame(rows, names, orient="row")


def row(log, request, *columns):
    return log.filter(request_id=request).select(columns).row(0)


def centres(log, request):
    return [entry["centre"] for entry in row(log, request, "bids")[0]]


def test_the_groups_give_the_arm_the_current_floor_and_each_bidders_centre(run):
    log, said = run(table())
    assert "Took each auction's arm" in said and "Warning" not in said
    assert set(log["demand"]) == {"header"}
    columns = "arm", "model_version", "current_floor", "explore_centre"
    assert row(log, "control-v3-f1 top", *columns) == ("control", None, 1.0, None)
    assert row(log, "model-v3-f1 side", *columns) == ("model", "3", 2.0, None)
    assert row(log, "explore-v3-f1-s8 side", *columns) == ("explore", "3", 2.0, 0.9)
    assert centres(log, "explore-v3-f1-s0 side") == [0.9, 4.5]
    assert centres(log, "model-v3-f1 side") == [None, None]


def test_each_file_has_its_own_floors_and_other_versions_stay_as_they_are(run):
    first = {"model-v-f0": (5.0, 5.0), "explore-v-f0-s8": (10.0, 10.0), "off-v-f2": (7.0, 7.0)}
    log, _ = run(table(GROUPS | first | {"mine": (3.0, 3.0)}))
    columns = "arm", "model_version", "current_floor", "explore_centre"
    assert row(log, "explore-v-f0-s8 top", *columns) == ("explore", None, None, 5.0)
    assert row(log, "off-v-f2 top", *columns) == (None, None, 7.0, None)
    assert row(log, "mine top", *columns) == (None, "floorcast-mine", None, None)


def test_floors_that_differ_by_another_field_are_not_guessed(run):
    by_device = table().rename({"placement_id": "device"})
    log, said = run(by_device)
    assert "prebid.fields" in said and not log["explore_centre"].count()
    log, said = run(by_device, prebid={"fields": ["deviceType"]})
    assert "Warning" not in said and centres(log, "explore-v3-f1-s0 side") == [0.9, 4.5]
