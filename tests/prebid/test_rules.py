import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.export.prebid.rules import BYTES_PER_RULE, choose_rules, exact_rules
from tests.prebid.matching import matching_rule

UNKNOWN = ("*", "*", "*")
MOST_RULES, RULE_BYTES = 100, 100 * BYTES_PER_RULE


def peaked_at(best, prices=12):
    return -np.abs(np.arange(prices) - np.array(best)[:, None]).astype(float)


@settings(max_examples=40)
@given(st.dictionaries(st.tuples(*[st.sampled_from("ab*")] * 3), st.integers(0, 11)))
def test_each_cell_gets_the_rule_that_prebid_would_give_it(best):
    best |= {UNKNOWN: 0}
    choice = choose_rules(list(best), peaked_at(list(best.values())), [], MOST_RULES)
    for cell, rule in zip(best, choice.rule_of, strict=True):
        assert choice.keys[rule] == matching_rule(choice.keys, cell)
    floors = [np.median(np.array(list(best.values()))[choice.rule_of == r]) for r in choice.rule_of]
    assert choice.worth == pytest.approx(-np.abs(floors - np.array(list(best.values()))).sum())


def test_only_the_field_that_matters_is_named():
    cells = list(itertools.product("abcdef", "xyz", "pq"))
    worth = peaked_at([{"x": 2, "y": 5, "z": 9}[cell[1]] for cell in cells])
    choice = choose_rules([*cells, UNKNOWN], np.vstack([worth, np.zeros(12)]), [], MOST_RULES)
    assert (choice.worth, len(choice.keys)) == (0, 3)
    assert {(key[0], key[2]) for key in choice.keys} == {("*", "*")}


@pytest.mark.parametrize("length", [3, 190])
def test_the_rules_that_fit_are_the_most_valuable(length):
    cells = [(str(n).zfill(length),) for n in range(300)]
    worth = peaked_at([5] * 300 + [0]) * np.array([*range(300), 1e6])[:, None]
    keys = choose_rules([*cells, ("*",)], worth, [], MOST_RULES).keys
    assert keys[1:] == cells[::-1][: len(keys) - 1]
    assert len(keys) == MOST_RULES if length == 3 else 0.9 < len(keys) * length / RULE_BYTES < 1


@settings(max_examples=150, derandomize=True)
@given(st.dictionaries(st.tuples(*[st.sampled_from("abc*")] * 3), st.integers(0, 3), max_size=40))
def test_exact_rules_give_every_cell_its_floor(floors):
    floors = {UNKNOWN: 0} | floors
    wanted = np.array(list(floors.values()), dtype=float)
    rules = exact_rules(list(floors), wanted, np.ones(len(floors)), [], MOST_RULES)
    assert {cell: rules[matching_rule(rules, cell)] for cell in floors} == floors
    assert len(rules) <= len(floors)


def test_cells_make_way_for_one_that_no_rule_can_single_out():
    cells = [("a", "top"), ("b", "top"), ("*", "top"), ("*", "*")]
    worth = peaked_at([2, 2, 9, 0]) * np.array([[5], [5], [1], [99]])
    rule_of = choose_rules(cells, worth, [], MOST_RULES, real=[0, 1, 2]).rule_of
    assert rule_of[2] not in rule_of[[0, 1, 3]]


def test_formats_that_share_a_floor_are_not_parted():
    cells = [("top", "banner"), ("top", "video"), ("side", "banner"), ("*", "*")]
    tied = np.array([[False, True], [False, True], [False, False], [False, False]])
    keys = choose_rules(cells, peaked_at([2, 9, 2, 0]), [], MOST_RULES, tied).keys
    assert matching_rule(keys, cells[0]) == matching_rule(keys, cells[1])
