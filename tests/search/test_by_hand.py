"""Each search against trees small enough to work by hand."""

import pytest
from support.toy import Table, by_thought, expanded, search_drawn

from thinktree import ScriptedModel, solve

TREE = {"root": "a b c", "a": "a1 a2", "b": "b1 b2", "c": "c1", "a1": "a3", "b2": "won!"}
VALUES = {"a": 0.9, "b": 0.6, "c": 0.3, "a1": 0.5, "a2": 0.0, "a3": 0.1, "b1": 0.2, "b2": 0.4, "c1": 0.05}


def test_a_narrow_beam_loses_what_a_wider_one_finds():
    narrow, wide = (search_drawn(TREE, Table(**VALUES), method="beam", width=width) for width in (1, 2))
    assert (expanded(narrow), narrow.status) == (["root", "a", "a1", "a3"], "no_answer")
    assert (expanded(wide), wide.path) == (["root", "a", "b", "a1", "b2"], ["b", "b2", "won!"])
    assert by_thought(wide)["c"].why == "3rd of 3, width 2; 0.30 against 0.60"
    assert "unsolvable" not in narrow.reason


def test_a_tie_at_the_cut_is_named():
    result = search_drawn({"root": "a b"}, Table(a=0.5, b=0.5), method="beam", width=1)
    assert by_thought(result)["b"].why == "2nd of 2, width 1; a tie at 0.50"


def test_a_solved_path_beats_an_unconfirmed_answer_with_a_higher_score():
    result = search_drawn({"root": "x? b", "b": "won!"}, Table(x=1.0, b=0.1), method="beam")
    assert result.answer == "won!"


def test_dfs_goes_best_first_prunes_the_impossible_and_backtracks():
    result = search_drawn(TREE, Table(**VALUES), method="dfs")
    assert (expanded(result), result.answer) == (["root", "a", "a1", "a3", "b", "b2"], "won!")
    assert by_thought(result)["a2"].why == "judged impossible"
    assert [event.node for event in result.tree.events if event.kind == "backtrack"] == [0]


@pytest.mark.parametrize(
    ("options", "visited"),
    [
        ({"prune": False}, "root a a1 a3 a2 b b2"),
        ({"backtrack": False}, "root a a1 a3"),
        ({"threshold": 0.4}, "root a a1 b"),
        ({"steps": 2}, "root a"),
        ({"depth": 2}, "root a b c"),
    ],
)
def test_the_switches_of_dfs(options, visited):
    assert expanded(search_drawn(TREE, Table(**VALUES), method="dfs", **options)) == visited.split()


def test_mcts_follows_uct():
    # With no exploration, it follows the mean: a falls to 1.4/3 < 0.6, then b to 1.2/3, then a to 1.5/4.
    greedy = search_drawn(TREE, Table(**VALUES), method="mcts", backup="mean", width=1, exploration=0)
    assert (expanded(greedy), greedy.answer) == (["root", "a", "b", "a1", "b2"], "won!")
    # With much, the least visited child of the root comes first.
    curious = search_drawn(TREE, Table(**VALUES), method="mcts", backup="mean", width=1, exploration=10)
    assert expanded(curious)[:4] == ["root", "a", "b", "c"]
    assert by_thought(greedy)["a"].visits == 4


def test_virtual_loss_spreads_the_leaves_in_flight_and_nothing_is_revisited():
    result = search_drawn(TREE | {"b2": ""}, Table(**VALUES), method="mcts", width=3, steps=100)
    assert expanded(result)[:4] == ["root", "a", "b", "c"]
    assert sorted(expanded(result)) == sorted(["root", *VALUES])
    assert "unsolvable" in result.reason


def test_mcts_can_value_a_state_by_a_roll_out():
    def script(prompt, seed):
        if "impossible" in prompt:
            return "sure" if "Answer: 2" in prompt else "impossible"
        if "only the next step" in prompt:
            return ["Left.", "Right."][seed % 2]
        return "Answer: 2" if "Right." in prompt else "Answer: 1"

    result = solve(
        "?", method="mcts", rollout=True, judge="value", steps=2, width=1, branch=2, model=ScriptedModel(script)
    )
    assert result.answer == "2"
    assert by_thought(result)["Right."].visits > by_thought(result)["Left."].visits


SHAKY = {"steady": 0.45, "shaky": [1, 0, 1, 0], "loser": 0.05}


@pytest.mark.parametrize(("use_uncertainty", "kept"), [(True, "steady"), (False, "shaky")])
def test_tout_beam_prefers_a_steady_value(use_uncertainty, kept):
    options = {"method": "tout-beam", "width": 1, "use_uncertainty": use_uncertainty}
    assert expanded(search_drawn({"root": "loser shaky steady"}, Table(**SHAKY), **options)) == ["root", kept]


def test_tout_beam_does_not_put_a_sure_loser_above_an_uncertain_winner():
    assert expanded(search_drawn({"root": "loser shaky"}, Table(**SHAKY), method="tout-beam", width=1))[1] == "shaky"


def test_tout_dfs_needs_both_thresholds():
    result = search_drawn({"root": "loser shaky steady"}, Table(**SHAKY), method="tout-dfs")
    assert expanded(result) == ["root", "steady"]
    assert "uncertainty of 0.25" in by_thought(result)["shaky"].why


def test_adaptive_sampling_spends_on_the_states_near_the_cut_ties_included():
    judge = Table(top=1.0, one=0.5, two=0.5, low=0.0)
    search_drawn({"root": "top one two low"}, judge, method="tout-beam", width=2, adaptive=True)
    assert judge.asked.count("one") == judge.asked.count("two") == 20
    assert max(judge.asked.count("top"), judge.asked.count("low")) <= 4


@pytest.mark.parametrize(("spread", "temperatures"), [(True, [0.2, 0.5, 0.8, 1.1, 1.4]), (False, [0.7] * 5)])
def test_tout_spaces_its_temperatures_evenly(spread, temperatures):
    model = ScriptedModel(["sure"])
    solve(
        "4 6 1", task="game24", proposer="ranked", branch=1, method="tout-beam", samples=5, spread=spread, model=model
    )
    judged = [request for request in model.requests if "impossible" in request.messages[-1]["content"]]
    assert sorted(request.temperature for request in judged for _ in request.seeds) == temperatures


def test_self_consistency_takes_the_most_frequent_answer_and_best_of_n_the_judges():
    def chains():
        replies = iter(["Answer: 1", "Answer: 2", "Well.\nAnswer: 2.0", "Answer: 3"])
        return ScriptedModel(lambda prompt, seed: next(replies))

    assert solve("?", method="self-consistency", samples=4, model=chains()).answer == "2"
    judged = solve(
        "?", method="best-of-n", branch=4, model=chains(), judge=lambda problem, steps: float("3" in steps[0])
    )
    assert judged.answer == "3"


def test_blind_self_consistency_ignores_a_rare_right_answer():
    options = {"method": "self-consistency", "samples": 3, "check": lambda problem, answer: answer == "2"}
    assert solve("?", model=ScriptedModel(["1", "2", "1"]), **options).answer == "2"
    assert solve("?", model=ScriptedModel(["1", "2", "1"]), blind=True, **options).status == "no_answer"


def test_refine_passes_on_the_judges_feedback_and_stops_when_it_is_content():
    def script(prompt, seed):
        if "Reason briefly" in prompt:
            return "All of it holds.\nsure" if "Answer: 2" in prompt else "You forgot to carry the one.\nimpossible"
        return "Answer: 2" if "carry the one" in prompt else "Answer: 1"

    result = solve("?", method="refine", model=ScriptedModel(script))
    assert (result.answer, result.path, result.usage.requests) == ("2", ["Answer: 2"], 4)


@pytest.mark.parametrize("method", ["beam", "dfs", "mcts"])
def test_there_is_no_recursion_limit(method):
    chain = {"root": "0"} | {str(i): str(i + 1) for i in range(1500)} | {"1500": "won!"}
    steps = None if method == "beam" else 5000
    assert len(search_drawn(chain, "random", method=method, depth=5000, steps=steps).path) == 1502


def test_a_state_reached_again_by_a_shorter_way_is_searched_again():
    tree = {"root": "a b", "a": "c", "c": "x", "b": "x", "x": "won!"}
    assert search_drawn(tree, Table(a=0.9, b=0.5, c=0.5, x=0.5), method="dfs", depth=3).path == ["b", "x", "won!"]
