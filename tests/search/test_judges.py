import math
import re

import pytest
from support.toy import Drawn, Odds, by_thought

from thinktree import InputError, ScriptedModel, solve


def judge(model, children="a b", **options):
    task = Drawn({"root": children})
    return by_thought(solve("root", task=task, proposer="legal", model=model, store=False, seed=0, **options))


def odds(prompt):
    sure = 0.8 if "Now: a" in prompt else 0.1
    return {"sure": math.log(sure / 2), "impossible": math.log((1 - sure) / 2)}


def test_logprobs_give_a_value_from_one_request():
    model = Odds([], odds)
    nodes = judge(model, samples=5)
    assert (nodes["a"].value, nodes["a"].score.variance) == pytest.approx((0.8, 0.16))
    assert (nodes["a"].score.hopeless, nodes["b"].score.hopeless, model.judgments) == (False, True, 2)


def test_logprobs_give_the_mean_and_variance_at_all_temperatures_from_one_request():
    model = Odds([], odds)
    score = judge(model, method="tout-beam", samples=3, adaptive=True, width=1)["a"].score
    mean = sum(1 / (1 + 0.25 ** (1 / heat)) for heat in (0.2, 0.8, 1.4)) / 3
    assert (score.value, score.variance, model.judgments) == pytest.approx((mean, mean * (1 - mean), 2))


def test_without_logprobs_verdicts_are_sampled_and_an_unreadable_one_is_asked_again():
    score = judge(ScriptedModel(["sure", "I am not sure.", "impossible", "likely"]), "a")["a"].score
    assert (score.value, score.samples) == (0.5, (1.0, 0.0, 0.5))


def test_a_judge_that_is_never_readable_gives_no_score_rather_than_zero():
    model = ScriptedModel(["", "pass"])
    node = judge(model, "a", method="dfs")["a"]
    assert (node.score, node.fate) == (None, "kept")
    assert len(model.requests) <= 4


def test_tout_warns_when_the_model_takes_no_temperature(caplog):
    class Fixed(ScriptedModel):
        honours_temperature = False

    judge(ScriptedModel(["likely"]), method="tout-beam")
    assert not caplog.text
    judge(Fixed(["likely"]), method="tout-beam")
    assert "no longer spread" in caplog.text


def test_a_second_model_judges():
    judging = ScriptedModel(["likely"])
    assert judge(ScriptedModel([]), judge_model=judging)["a"].value == 0.5


def voter(favourite):
    def script(prompt, seed):
        return f"The best choice is {max(re.findall(r'Choice (.):.(.*?)$', prompt, re.M | re.S), key=favourite)[0]}"

    return ScriptedModel(script)


def test_ballots_are_shuffled_so_a_voter_who_likes_the_first_place_has_no_favourite():
    nodes = judge(ScriptedModel(["The best choice is 1"]), judge="vote", samples=60)
    assert 0.3 < nodes["a"].value < 0.7
    assert nodes["a"].value + nodes["b"].value == pytest.approx(1)


@pytest.mark.parametrize(("context", "length", "most"), [(None, 1, 9), (1500, 1000, 4)])
def test_votes_go_in_rounds_when_the_candidates_outgrow_a_ballot(context, length, most):
    model = voter(lambda choice: choice[1])
    model.context = context
    nodes = judge(model, " ".join(letter * length for letter in "abcdefghijklmnopqrstzuvw"), judge="vote", width=1)
    assert [thought for thought, node in nodes.items() if node.fate == "kept"] == ["z" * length, "root"]
    assert max(request.messages[-1]["content"].count("Choice ") for request in model.requests) <= most


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": "oracle"}, "exact value"),
        ({"judge": "tests"}, "whole answers"),
        ({"proposer": "legal"}, "lists its legal moves"),
        ({"method": "tout-beam", "judge": "vote", "adaptive": True}, "--judge value"),
        ({"preset": "tot"}, "settings for --task game24"),
    ],
)
def test_a_part_that_cannot_work_on_a_task_says_why(options, message):
    with pytest.raises(InputError, match=message):
        solve("?", model=ScriptedModel(["x"]), **options)
