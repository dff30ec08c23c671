"""`confidence`: what the paths of a run can show, and no more."""

import json
import math
import random

import pytest
from support.command import thinktree as command

import thinktree
from thinktree import ScriptedModel
from thinktree.cli.summary import confidence_note
from thinktree.runner.result import read_result
from thinktree.runtime.choices import choices_in_question, choices_in_schema
from thinktree.runtime.confidence import chance


def saying(*answers):
    return ScriptedModel([f"Answer: {answer}" for answer in answers])


def vote(*answers, problem="How many are left?", **options):
    options = {"method": "self-consistency", "samples": len(answers), "store": False} | options
    return thinktree.solve(problem, model=saying(*answers), **options)


@pytest.mark.parametrize(
    ("problem", "sides", "options"),
    [
        ("Route ticket {}.", ("billing", "bugs"), {"choices": ["billing", "bugs"]}),
        ("Route ticket {}.", ("billing", "bugs"), {"choices": ["billing", "bugs"], "method": "self-consistency"}),
        ("Is mail {} spam?", ("true", "false"), {"output_type": bool}),
        ("Is mail {} spam?", ("yes", "no"), {}),
        ("Is review {} positive or negative?", ("positive", "negative"), {}),
    ],
)
def test_a_coin_never_looks_near_certain(problem, sides, options):
    coin = ScriptedModel(lambda prompt, seed: f"Answer: {random.Random(f'{prompt}{seed}').choice(sides)}")
    results = [thinktree.solve(problem.format(row), model=coin, seed=row, store=False, **options) for row in range(200)]
    assert max(result.agreement for result in results) > 0.85
    assert max(result.confidence for result in results) < 0.9


def test_a_schema_does_not_make_a_coin_certain(tmp_path):
    (schema := tmp_path / "side.json").write_text(json.dumps({"enum": [0, 1]}))
    result = vote(0, 1, schema=str(schema))
    assert result.status == "solved"
    assert result.confidence == pytest.approx(0.5, abs=0.01)


def test_more_agreement_is_more_confidence_but_never_certainty():
    found = [vote(*answers).confidence for answers in ("12", "112", "1", "11", "1" * 8, "1" * 100)]
    assert found == sorted(set(found))
    assert found[0] < 0.5 and found[3] < 0.96 and found[-1] < 1


def test_fewer_choices_are_weaker_evidence():
    found = [chance(2, choices=choices) for choices in (2, 4, 77, math.inf)]
    assert found == sorted(set(found))


def test_a_chain_and_a_program_are_stronger_than_two_chains():
    model = ScriptedModel(lambda prompt, _: "```python\nprint(6 * 7)\n```" if "Python" in prompt else "Answer: 42")
    both = thinktree.solve("What is 6 * 7?", model=model, store=False)
    assert "1 chain and 1 program" in both.reason
    assert vote(42, 42).confidence < both.confidence < 1


def test_chances_of_rival_answers_add_up_to_at_most_one():
    draw = random.Random(0)
    for _ in range(200):
        choices = draw.choice([2, 3, 10, math.inf])
        votes = [draw.randint(1, 20) for _ in range(draw.randint(1, min(choices, 5)))]
        chances = [chance(own, votes[:at] + votes[at + 1 :], choices=choices) for at, own in enumerate(votes)]
        assert 0 < sum(chances) < 1


def test_invalid_replies_count():
    model = saying("bugs", "bugs", *["a mess"] * 100)
    options = {"method": "self-consistency", "samples": 10, "choices": ["billing", "bugs"], "store": False}
    result = thinktree.solve("Route it.", model=model, **options)
    assert result.answer == "bugs"
    assert result.agreement <= 0.2 and result.confidence < 0.5
    assert "gave no valid answer" in result.reason


def test_replies_that_were_cut_off_count():
    model = ScriptedModel(["Answer: 9", "Answer: 9", "We have 3 of them.\n" * 500, "We have 4 of them.\n" * 500])
    result = thinktree.solve("How many are left?", model=model, method="self-consistency", samples=4, store=False)
    assert result.agreement == 0.5
    assert result.confidence < vote(9, 9).confidence


def test_a_check_is_certain_and_no_answer_has_no_confidence():
    assert vote(1, 2, check=lambda _, answer: answer == "2").confidence == 1
    assert vote(1, 2, check=lambda _, answer: False).to_dict()["confidence"] is None


def test_min_confidence_refuses_a_coin_that_agreed_with_itself():
    assert vote("yes", "yes", min_confidence=0.8).status == "no_answer"
    assert vote(7, 7, min_confidence=0.8).answer == "7"


def test_after_an_escalation_both_models_count():
    result = vote(1, 2, 3, "$4", escalate_to=saying(4, 4, 4, 4))
    assert "5 of 8 paths give this answer: 4 of its 4, and 1 of the first model's 4." in result.reason
    assert result.confidence < vote(4, 4, 4, 4).confidence


def test_a_record_with_no_confidence_gets_it_from_its_tree():
    result = vote("bugs", "bugs", "billing", choices=["billing", "bugs"])
    record = result.to_dict(tree=True)
    del record["confidence"]
    assert read_result(record).confidence == result.confidence


def test_people_are_shown_it(tmp_path):
    store = str(tmp_path / "store.db")
    figure = f"{vote(1, 1, 2, store=store).confidence:.2f}"
    assert f" {figure} " in command("runs", "--store", store).out
    assert f"Confidence: {figure}" in command("show", "--store", store).out


@pytest.mark.parametrize(
    ("question", "answer", "choices"),
    [
        ("Is it raining?", "No.", 2),
        ("Which? (A) cat (B) dog (C) eel", "B", 3),
        ("Label it as one of: billing, bugs, account. The app crashes.", "bugs", 3),
        ("Is 91 prime?", "No. It is 7 times 13", 2),
        ("Pick A or B.", "A", 2),
        ("Pick A or B.", "Option B", 2),
        ("Pick A, B or C.", "A", 3),
        ("Answer T/F: 7 is prime.", "F", 2),
        ("Which fits a cat, a dog and an eel?", "A", 4),
        ("Which is larger, Oslo or Cork?", "Cork", 2),
        ("Is the number odd or even?", "It is odd", 2),
        ("Reply 0 or 1.", "1", 2),
        ("Ann has 3 pens, 4 cups and 7 hats. How many pens and cups?", "7", math.inf),
        ("What is the capital of France?", "Paris", math.inf),
    ],
)
def test_choices_are_read_from_a_question(question, answer, choices):
    assert choices_in_question(question, answer) == choices


def test_choices_are_read_from_a_schema():
    fields = {"team": {"$ref": "#/$defs/Team"}, "urgent": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}
    assert choices_in_schema({"properties": fields, "$defs": {"Team": {"enum": ["a", "b"]}}}) == 6
    assert choices_in_schema({"properties": {"name": {"type": "string"}, "sure": {"type": "boolean"}}}) == math.inf
    assert choices_in_schema({"$ref": "#/$defs/Loop", "$defs": {"Loop": {"$ref": "#/$defs/Loop"}}}) == math.inf


def test_the_summary_gives_it_for_a_confirmed_answer_too():
    result = thinktree.solve("Which?", model=ScriptedModel(["Answer: 4"]), check=lambda *_: True, store=False)
    assert confidence_note(result) == " (confidence 1.00)"


@pytest.mark.parametrize(("name", "by_tests", "expected"), [("queries", True, 0.9), ("code", False, 1.0)])
def test_a_task_says_whether_its_check_is_only_tests_and_its_name_does_not(name, by_tests, expected):
    rules = {"name": name, "checks_by_tests": by_tests, "check": lambda self, problem, answer: True}
    result = vote(7, task=type("Own", (thinktree.Task,), rules)())
    assert (result.status, result.confidence) == ("solved", expected)


@pytest.mark.parametrize(("task", "expected"), [("code", 0.9), ("game24", 1.0), ("a plug-in that is gone", 1.0)])
def test_a_run_stored_without_confidence_gets_that_of_its_task(task, expected):
    record = vote(7, check=lambda problem, answer: True).to_dict(tree=True)
    del record["confidence"]
    record["settings"]["task"] = task
    assert read_result(record).confidence == expected
