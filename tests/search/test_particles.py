from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.toy import Table, by_thought, expanded, search_drawn

from thinktree import ScriptedModel, solve
from thinktree.searches.particles import _resampled

TREE = {"root": "a b", "a": "c", "b": "goal!"}


def test_it_keeps_a_low_scorer_about_as_often_as_its_odds_say():
    def solved(**options):
        results = (search_drawn(TREE, Table(a=0.75, b=0.5, c=0.5), seed=seed, **options) for seed in range(200))
        return sum(result.status == "solved" for result in results)

    assert solved(method="beam", width=1) == 0
    assert 35 < solved(method="particles", width=1, trust=1) < 65  # odds of 3 against 1
    assert solved(method="particles", width=4) == 200


@pytest.mark.parametrize("seed", range(10))
def test_the_right_step_survives_a_decoy_that_is_judged_sure(seed):
    def status(**options):
        return search_drawn(TREE, Table(a=1, b=0.5, c=0), method="particles", seed=seed, **options).status

    assert status() == "solved"
    assert status(width=5) == "solved"


def test_each_state_says_how_many_paths_it_holds():
    result = search_drawn(
        {"root": "a b c", "a": "end?"}, Table(a=0.75, b=0.5, c=0, end=0.5), method="particles", seed=1, trust=1
    )
    nodes = by_thought(result)
    assert [nodes[name].why for name in "abc"] == ["6 of 8 paths", "2 of 8 paths", "no path was drawn to it"]
    assert expanded(result) == ["root", "a", "b"] and result.answer == "end?"


def test_copies_of_a_path_are_one_request():
    model = ScriptedModel(["Count them.", "Count them.", "Answer: 3"])
    solve("How many?", method="particles", width=6, judge=lambda problem, steps: 0.5, model=model, depth=2)
    assert [len(request.seeds) for request in model.requests] == [6, 4]


@given(st.lists(st.floats(0.01, 99), min_size=1, max_size=9), st.integers(1, 40), st.randoms())
def test_resampling_gives_each_its_share_to_within_one(weights, n, random):
    drawn = _resampled(dict(enumerate(weights)), n, random)
    assert Counter(drawn).total() == n
    assert all(abs(drawn[at] - n * weight / sum(weights)) <= 1 + 1e-9 for at, weight in enumerate(weights))
