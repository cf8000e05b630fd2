import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.openrtb.gpp import ALPHABET, forbids_tracking

# Encoded with the IAB's own library, @iabgpp/cmpapi 3.2.0. For each section: the header, the
# section with no opt-out, and then with each of its opt-outs alone.
SECTIONS = {
    7: "DBABLA CVVqAAAAAABA.QA CVVaAAAAAABA.QA CVVmAAAAAABA.QA CVVpAAAAAABA.QA CVVqAAAAAABA.YA",
    8: "DBABBg BVoAAABA.QA BVYAAABA.QA BVkAAABA.QA BVoAAABA.YA",
    9: "DBABRg BVoAABA BVYAABA BVkAABA",
    10: "DBABJg BVoAAEA.QA BVYAAEA.QA BVkAAEA.QA BVoAAEA.YA",
    11: "DBABFg BVaAAAQA BVWAAAQA BVZAAAQA",
    12: "DBABVg BVoAAAEA.QA BVYAAAEA.QA BVkAAAEA.QA BVoAAAEA.YA",
    13: "DBABAw BVoAAABA BVYAAABA BVkAAABA",
    14: "DBABQw BVoAAABA.QA BVYAAABA.QA BVkAAABA.QA BVoAAABA.YA",
    15: "DBABIw BVoAAAABAA.QA BVYAAAABAA.QA BVkAAAABAA.QA BVoAAAABAA.YA",
    16: "DBABEw BVoAAAQA.QA BVYAAAQA.QA BVkAAAQA.QA BVoAAAQA.YA",
    17: "DBABUw BVoAAAABAA.QA BVYAAAABAA.QA BVkAAAABAA.QA BVoAAAABAA.YA",
    18: "DBABCw BVaAAAQA.QA BVWAAAQA.QA BVZAAAQA.QA BVaAAAQA.YA",
    19: "DBABSw BVoAAAQA.QA BVYAAAQA.QA BVkAAAQA.QA BVoAAAQA.YA",
    20: "DBABKw BVoAAABA.QA BVYAAABA.QA BVkAAABA.QA BVoAAABA.YA",
    21: "DBABAYA BVoAAAAAQA.QA BVYAAAAAQA.QA BVkAAAAAQA.QA BVoAAAAAQA.YA",
    22: "DBABQYA BVoAAAQA.QA BVYAAAQA.QA BVkAAAQA.QA BVoAAAQA.YA",
    23: "DBABIYA BVoAAAQA.QA BVYAAAQA.QA BVkAAAQA.QA BVoAAAQA.YA",
    24: "DBABEYA BRWg.QA BRVg.QA BRWQ.QA BRWg.YA",
    25: "DBABUYA BRWg.AAA BRVg.AAA BRWQ.AAA",
    26: "DBABCYA BRWg.AAA BRVg.AAA BRWQ.AAA",
    27: "DBABSYA BRWg.AAA BRVg.AAA BRWQ.AAA",
}
# Sections 2, 6 to 9 and 16. Only the last has an opt-out.
SEVERAL = "DBADPZlg~CQwTMoAQ~1-N-~CAAgAAAAAABA.QA~BAgAAABA.QA~BAgAABA~BAQAAAQA.QA"


@pytest.mark.parametrize("number", SECTIONS)
def test_each_opt_out_of_each_us_section_counts(number):
    header, *sections = SECTIONS[number].split()
    for in_force in ([number], []):
        found = [forbids_tracking(f"{header}~{each}", in_force, False) for each in sections]
        assert found == [False] + [True] * (len(sections) - 1)


def test_only_the_sections_in_force_count():
    forbidding = [n for n in (-1, 2, 6, 7, 8, 9, 10, 16) if forbids_tracking(SEVERAL, [n], True)]
    assert forbidding == [2, 10, 16]
    assert forbids_tracking(SEVERAL, [], True)
    assert not forbids_tracking("DBACNY~CQwTMoAQ~1YNN", [], outside_europe=True)
    assert forbids_tracking("DBACNY~CQwTMoAQ~1YNN", [], outside_europe=False)


def test_the_first_version_of_the_national_section_is_shorter():
    assert not forbids_tracking("DBABLA~BVVqAAAAAg", [7], False)
    assert forbids_tracking("DBABLA~CVVqAAAAAg", [7], False)


@pytest.mark.parametrize(
    "gpp",
    ["", "DBABLA", "DBABLA~", "DBABLA~CVVq", "DBABLA~DVVqAAAAAABA", "DBABLA~CVV/AAAAAABA", "1YNN"],
)
def test_a_section_that_cannot_be_read_counts_as_an_opt_out(gpp):
    assert forbids_tracking(gpp, [7], False)


@given(st.text(ALPHABET + "~.= é", max_size=30))
def test_no_string_stops_an_auction(text):
    assert forbids_tracking(f"DB{text}", [99], False)
