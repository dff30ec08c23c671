import itertools

import pytest

from thinktree import Budget, ScriptedModel, solve


def reasoner(steps, ends):
    steps, ends = itertools.cycle(steps), itertools.cycle(ends)

    def script(prompt, seed):
        if "only the next step" in prompt:
            return next(steps)
        return next(ends)

    return ScriptedModel(script)


def ask(model, problem="How many?", **options):
    return solve(problem, model=model, store=False, seed=0, **{"method": "beam"} | options)


def test_the_search_stops_once_the_answer_is_settled():
    result = ask(reasoner(["One.", "Two.", "Three."], ["Answer: $18", "So it is.\nAnswer: 18.00 dollars"]))
    assert (result.status, result.answer, result.score) == ("answered", "$18", 1.0)
    assert max(node.depth for node in result.tree) == 2
    assert "settled" in result.reason


def test_a_step_is_worth_the_agreement_of_its_completions():
    ends = ["Answer: 1", "Answer: 1", "Answer: 1", "Answer: 2", "Answer: 3", "Answer: 4"]
    result = ask(reasoner(["One.", "Two.", "Three."], ends), depth=1)
    assert [round(node.value * 12) for node in result.tree.root.children] == [6, 4, 2]
    assert [node.fate for node in result.tree.root.children] == ["kept", "kept", "pruned"]
    assert (result.answer, result.score, result.uncertainty) == ("1", 0.5, 0.25)


def test_the_guardrail_repairs_a_step_before_the_model_goes_on_from_it():
    model = reasoner(["So 6 * 7 = 41."], ["Answer: 42"])
    result = ask(model)
    assert result.path[0] == "So 6 * 7 = 42."
    assert "6 * 7 = 42" in model.requests[-1].messages[-1]["content"]


def test_a_completion_built_on_a_slip_is_recomputed_but_a_baseline_is_left_as_written():
    ends = ["So 6 * 7 = 41.\nThen 41 + 8 = 49.\nAnswer: 49"]
    assert ask(reasoner(["One.", "Two.", "Three."], ends), depth=1).answer == "50"
    assert ask(reasoner([], ends), method="self-consistency", samples=3).answer == "49"
    result = ask(reasoner([], ends), method="guarded-vote")
    assert result.path == ["So 6 * 7 = 42.", "Then 42 + 8 = 50.", "Answer: 50"]
    assert result.best.repair == "6 * 7 is 42, not 41, so what follows was recomputed"


def test_a_completion_that_cannot_be_recomputed_loses_its_vote_only_with_the_smallest_models():
    ends = ["So 6 * 7 = 41.\nTwice that is 82.\nAnswer: 82"] * 2 + ["Answer: 84"]
    assert ask(reasoner([], ends), method="guarded-vote", samples=3).answer == "82"
    assert ask(reasoner([], ends), method="guarded-vote", samples=3, examples=True).answer == "84"


def test_a_guarded_vote_draws_only_until_it_is_settled():
    agreed = ask(reasoner([], ["Answer: 1"]), method="guarded-vote", branch=3)
    assert (agreed.nodes - 1, agreed.usage.requests, agreed.score) == (3, 1, 1.0)
    split = ask(reasoner([], ["Answer: 1", "Answer: 2", "Answer: 2"]), method="guarded-vote", branch=3)
    assert (split.nodes - 1, split.usage.requests, split.answer) == (8, 3, "2")


def test_prose_goes_to_a_vote():
    poems = [
        f"Answer: The {word} falls on the quiet hill\nand all the birds are still" for word in ("rain", "snow", "sun")
    ]
    turns = itertools.cycle(poems)

    def script(prompt, seed):
        if "best choice" in prompt:
            return f"The best choice is {prompt.partition('snow')[0].count('Choice ')}"
        return next(turns)

    result = ask(ScriptedModel(script), "Write a poem.", method="self-consistency", samples=3)
    assert result.answer == "The snow falls on the quiet hill\nand all the birds are still"


def test_an_unmarked_answer_is_the_last_number_only_if_one_is_wanted():
    reply = "First we add them up.\nSo in the year 1990 she was left with just 14 of them."
    assert ask(ScriptedModel([reply]), method="cot").answer == "14"
    assert ask(ScriptedModel([reply]), "Tell a story.", method="cot").answer == reply


def test_a_chain_that_was_cut_off_is_asked_for_its_answer():
    model = ScriptedModel(["We have 3 of them.\n" * 500, "Answer: 9"])
    assert ask(model, method="cot").answer == "9"


def test_no_answer_below_a_confidence():
    options = {"method": "self-consistency", "samples": 4}
    ends = ["Answer: 1", "Answer: 1", "Answer: 2", "Answer: 3"]
    assert ask(ScriptedModel(ends), min_confidence=0.5, **options).answer == "1"
    doubtful = ask(ScriptedModel(ends), min_confidence=0.7, **options)
    assert (doubtful.status, doubtful.answer, doubtful.best.answer) == ("no_answer", None, "1")
    assert "confidence of 0.6" in doubtful.reason


def test_the_problem_stays_text():
    problem, model = "={braces} {0} </script> %s \\1", ScriptedModel(["Answer: 1"])
    ask(model, problem, system="Be {brief}.")
    assert model.requests[0].messages[0] == {"role": "system", "content": "Be {brief}."}
    assert model.requests[0].messages[-1]["content"].startswith(problem)


@pytest.mark.parametrize("step", ["A: 60 * 2 = 120 km", "The answer is the sum of both distances."])
def test_a_step_that_only_looks_like_an_answer_is_a_step(step):
    assert ask(reasoner([step], ["B: 40 * 2 = 80 km\nAnswer: 200"])).answer == "200"


def test_what_follows_a_short_answer_is_no_part_of_it():
    assert ask(ScriptedModel(["Answer: Paris\n\nHope this helps!"]), "Where?", method="cot").answer == "Paris"


def test_roll_outs_leave_enough_to_finish():
    def script(prompt, seed):
        if "only the next step" in prompt:
            return f"Idea {seed}."
        return "Answer: 42" if "= 42" in prompt else "So 6 * 7 = 41.\nAnswer: 41"

    assert ask(ScriptedModel(script), budget=Budget(requests=4)).answer == "42"


def test_a_judge_model_is_used():
    judging = ScriptedModel(["sure"])
    ask(reasoner(["One."], ["Answer: 1"]), judge_model=judging)
    assert judging.requests


@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.parametrize(
    ("options", "method"), [({}, "cross-check"), ({"width": 4}, "beam"), ({"judge": "vote"}, "beam")]
)
def test_the_default_is_cross_check_unless_an_option_asks_for_a_tree(embedded, options, method):
    model = ScriptedModel(["Answer: 1"])
    model.embedded = embedded
    assert ask(model, method=None, **options).settings["method"] == method
