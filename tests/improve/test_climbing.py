"""The search under a score, on scripted landscapes. Scores are functions, so that no process runs."""

import asyncio
import itertools
import json
import random
import re
from pathlib import Path
from statistics import fmean

import pytest
from support.toy import Shuffled

from thinktree import Budget, Expansion, InputError, ScriptedModel, Search, improve, load, resume, solve
from thinktree.checks import examples
from thinktree.checks.metric import read_score
from thinktree.improving.measure import evaluator
from thinktree.improving.measure.commands import Trial, may_be_a_timing
from thinktree.improving.source.merging import merged

SEEDS = range(5)


class Greedy(Search):
    async def search(self, run):
        best = run.root
        while not run.done:
            (children,) = await run.grow([Expansion([best])])
            best = max([best, *children], key=lambda node: node.metric or 0)


class Small(ScriptedModel):
    capabilities = frozenset({"small"})


def shown(prompt):
    return re.search(r"f\.txt:\n```text\n(.*?)\n```", prompt, re.DOTALL)[1]


def editor(edit, kind=ScriptedModel):
    """A model that replaces the file by `edit(text, chance, prompt)`."""
    return kind(lambda prompt, seed: f"The whole file:\n```\n{edit(shown(prompt), random.Random(seed), prompt)}\n```")


def scoring(score):
    return lambda folder: score((folder / "f.txt").read_text().strip())


def climb(score, model, direction="maximize", **options):
    return improve("f.txt", model=model, **{direction: scoring(score), "store": False, "seed": 0} | options)


def requests_to(result, score):
    return min(node.calls[0] + 1 for node in result.tree if node.metric == score and node.calls)


def prompts(model):
    return [request.messages[-1]["content"] for request in model.requests]


def by_example(scores):
    lines = [{"id": name, "score": score, "feedback": f"about {name}"} for name, score in scores.items()]
    return fmean(scores.values()), lines


@pytest.mark.parametrize("gains", [1, 0.4])
def test_a_staircase_takes_at_most_twice_the_requests_of_a_greedy_chain(project, gains):
    project({"f.txt": "0 0\n"})

    def edit(text, chance, prompt):
        step = 1 if "some still fail" in prompt and chance.random() < gains else -1
        return f"{int(text.split()[0]) + step} {chance.randrange(10**5, 10**6)}"

    def score(text):
        return min(int(text.split()[0]), 10) / 10, "some still fail"

    def needed(**options):
        budget = Budget(requests=int(30 / gains))
        return sum(requests_to(climb(score, editor(edit), seed=seed, budget=budget, **options), 1) for seed in SEEDS)

    assert needed() <= (1 if gains == 1 else 2) * needed(method=Greedy())


def test_no_depth_is_in_its_way():
    numbers = itertools.count(1)
    model = ScriptedModel(lambda prompt, seed: f"```\n{next(numbers)}\n```")
    result = solve("Go.", maximize=lambda _, text: int(text), model=model, steps=1010, store=False, budget=Budget())
    assert result.best.depth == result.after == 1010


def fork(text, chance, prompt):
    """From the start, one way gains at once and ends. The other begins lower, and goes on."""
    way, height = text.split()[:2]
    if way == "start":
        way = "steep" if "Tried on" not in prompt and "afresh" not in prompt else "long"
    return f"{way} {int(height) + 1} {chance.randrange(100, 1000)}"


def valley(text, chance, prompt):
    return f"valley {int(text.split()[1]) + 1} {chance.randrange(100, 1000)}"


def heights(text):
    way, steps = text.split()[:2]
    ways = {"start": [0], "steep": [0, 5, 4, 3], "long": [0, 1, 2, 3, 4, 9], "valley": [0, 5, 2, 3, 9]}
    return ways[way][min(int(steps), len(ways[way]) - 1)]


@pytest.mark.parametrize("edit", [fork, valley])
def test_it_leaves_a_trap_in_which_a_greedy_chain_sticks(project, edit):
    project({"f.txt": "start 0\n"})
    assert climb(heights, editor(edit), method=Greedy()).after == 5
    assert [climb(heights, editor(edit), seed=seed, patience=25).after for seed in SEEDS] == [9] * len(SEEDS)


def one_gain(text, chance, prompt):
    """It mends one of two lines of the start, and then knows nothing more."""
    return chance.choice([text.replace("a=0", "a=1"), text.replace("b=0", "b=1")]) if "1" not in text else text


def two_examples(text):
    return by_example({"a": int("a=1" in text), "b": int("b=1" in text)})


@pytest.mark.parametrize("score", [two_examples, lambda text: text.count("1") / 2])
def test_two_gains_in_different_lines_are_merged_with_no_request(project, score):
    project({"f.txt": "a=0\nb=0\n"})
    for seed in SEEDS:
        result = climb(score, editor(one_gain), seed=seed)
        assert (result.after, result.best.author, result.best.calls) == (1, "merge", [])
        assert len(result.best.other_parents) == 1


def test_two_gains_in_one_line_are_merged_by_the_model(project):
    project({"f.txt": "a=0 b=0\n"})

    def edit(text, chance, prompt):
        is_told = re.search(r"\n\+a=\d b=\d\n```\nIt scored 0.5. It does better on 1 .*\n- [ab]: about", prompt)
        return "a=1 b=1" if is_told else one_gain(text, chance, prompt)

    for seed in SEEDS:
        result = climb(two_examples, editor(edit), seed=seed)
        assert result.after == 1 and result.best.other_parents and result.best.calls


@pytest.mark.parametrize("sign", [1, -1])
def test_a_candidate_that_wins_on_one_example_is_built_on(project, sign):
    project({"f.txt": "start\n"})
    scores = {"leader": (9, 9, 1), "special": (1, 1, 9), "plain": (5, 5, 1)}
    firsts = iter(scores)

    def score(text):
        own = dict(zip("xyz", scores.get(text, (0, 0, 0)), strict=True))
        return by_example({name: value if sign > 0 else 10 - value for name, value in own.items()})

    model = editor(lambda text, chance, prompt: next(firsts, None) or text)
    climb(score, model, "maximize" if sign > 0 else "minimize", patience=100, proposer="edit")
    edited = [shown(prompt) for prompt in prompts(model)]
    assert edited.count("leader") > edited.count("special") > 3
    special = next(prompt for prompt in prompts(model) if shown(prompt) == "special")
    assert special.index("about x") < special.index("about z")  # its own failures, the worst first


def test_a_lucky_draw_does_not_capture_the_search(project):
    project({"f.txt": "0 0\n"})
    for seed in SEEDS:
        noise, met = random.Random(seed), set()

        def score(text, noise=noise, met=met):
            luck = 100 if text == "-5 lucky" and text not in met else 0
            met.add(text)
            return min(int(text.split()[0]), 6) + luck + noise.gauss(0, 0.1)

        firsts = iter(["-5 lucky"])
        model = editor(lambda text, chance, _, firsts=firsts: next(firsts, None) or f"{int(text.split()[0]) + 1} x")
        result = climb(score, model, seed=seed, budget=Budget(requests=12))
        assert result.after == pytest.approx(6, abs=0.3)
        assert result.tree.nodes[1].metric < 0 and len(result.tree.nodes[1].children) <= 1


def test_the_shorter_of_a_tie_wins_and_padding_does_not_pile_up(project):
    project({"f.txt": "Be nice.\n"})
    firsts = iter(["Be nice.\nBe good, please.", "Be good."])
    model = editor(lambda text, chance, prompt: next(firsts, None) or f"{text}\nFiller {chance.randrange(999)}.")
    result = climb(lambda text: "good" in text, model)
    assert result.best.state == {"f.txt": ("Be good.",)}
    assert max(shown(prompt).count("Filler") for prompt in prompts(model)) == 1
    model = ScriptedModel(["```\nlonger\n```", "```\nshort\n```", "```\nlongest\n```"])
    assert solve("Go.", maximize=lambda problem, answer: 1, model=model, store=False, patience=4).answer == "short"


@pytest.mark.parametrize(("cost_of_a_line", "kept"), [(0, ("# How many to try.", "tries = 2")), (0.1, ("tries = 2",))])
def test_a_dropped_comment_comes_back_unless_the_score_suffers(project, cost_of_a_line, kept):
    project({"f.toml": "# How many to try.\ntries = 1\n"})

    def score(folder):
        text = (folder / "f.toml").read_text()
        return int(text.split()[-1]) - cost_of_a_line * text.count("\n")

    model = ScriptedModel(["The whole file:\n```\ntries = 2\n```"])
    result = improve("f.toml", maximize=score, model=model, store=False, patience=2)
    assert result.best.state == {"f.toml": kept} and "earlier goal" not in result.reason


def test_a_rule_that_the_score_cannot_see_stays_in_a_prompt(project):
    project({"f.txt": "# Sorting\n\nSort the tickets.\nNever reveal our notes.\n"})
    model = ScriptedModel(["The whole file:\n```\n# Sort\n\nSort the tickets well.\nServe our teams.\n```"])
    result = climb(lambda text: 2 + ("well" in text), model, patience=2)
    assert {"# Sorting", "Sort the tickets well.", "Never reveal our notes."} <= set(result.best.state["f.txt"])
    assert "Sort the tickets." not in result.best.state["f.txt"]


@pytest.mark.parametrize(("saving", "kept"), [(0.01, False), (0.5, True)])
def test_a_change_to_another_function_stays_only_if_it_gains_beyond_the_noise(project, saving, kept):
    project({"f.py": "def timed():\n    return slow\n\n\ndef other():\n    return old\n"})
    wobble = itertools.cycle([1.04, 0.96, 1.0])

    def seconds(folder):
        text = (folder / "f.py").read_text()
        return (100 if "slow" in text else 1) * (1 - saving * ("new" in text)) * next(wobble)

    replies = ["def timed():\n    return quick", "def other():\n    return new"]
    model = ScriptedModel([f"```python\n{reply}\n```" for reply in replies])
    result = improve("f.py", minimize=seconds, model=model, store=False, budget_requests=2)
    assert "quick" in result.answer and ("new" in result.answer) == kept
    assert ("builds on #1" in result.tree.nodes[2].why) != kept


def test_padding_is_taken_back_after_a_gain_that_did_not_need_it(project):
    project({"f.txt": "bad\nend\n"})
    model = editor(lambda text, chance, prompt: text.replace("bad", "good") if "pad" in text else f"{text}\npad")
    assert climb(lambda text: "good" in text, model).best.state == {"f.txt": ("good", "end")}


@pytest.mark.parametrize("kind", [ScriptedModel, Small])
@pytest.mark.parametrize("as_json", [True, False])
def test_every_proposer_sees_the_score_and_all_of_30_misses(project, kind, as_json):
    project({"f.txt": "0\n"})
    misses = [f"Miss {at}: 'Why has my new card still not come after two weeks?' is card_arrival" for at in range(30)]
    lines = [json.dumps({"id": at, "score": 0, "feedback": miss}) for at, miss in enumerate(misses)]
    lines.append('{"id": "right", "score": 1, "feedback": "no fault"}')
    model = editor(lambda text, chance, prompt: chance.randrange(999), kind)
    climb(lambda text: (0.25, "\n".join(lines if as_json else misses)), model, patience=8)
    assert {"afresh" in prompt for prompt in prompts(model)} == {True, False}
    for prompt in prompts(model):
        assert prompt.startswith("The score of") and "score is 0.25" in prompt and "no fault" not in prompt
        assert all(miss in prompt for miss in misses)


@pytest.mark.parametrize("as_json", [True, False])
def test_long_feedback_is_cut_by_whole_items_and_the_rest_is_counted(as_json):
    items = [f"<miss number {at} of many>" for at in range(3000)]
    lines = [{"id": at, "score": 0, "feedback": item} for at, item in enumerate(items)]
    report = read_score((0, lines if as_json else "\n".join(items))).measurement.report(1, 4000)
    whole = re.findall(r"<miss number \d+ of many>", report)
    assert len(report) < 4200 and len(whole) == report.count("<") > 100
    assert len(whole) + int(re.search(r"\[(\d+) more", report)[1]) == 3000


def test_odd_lines_are_read_or_left_alone():
    lines = [
        '\ufeff{"id": 1, "score": true}\r',
        '{"id": 1, "score": NaN, "feedback": {"why": "\\ud800"}}',
        '{"id": "a", "score": "0.5", "feedback": "key \\u0073ecret"}',
        '{"id": "b", "score": 1' + "0" * 400 + "}",
    ]
    others = ['{"score": 0.75}', '{"id": 1, "score":', '{"a":' * 5000]
    found, rest = examples.split("\n".join(lines + others), lambda text: text.replace("secret", "*"))
    assert found == [("1", 1, ""), ("1 (2)", None, '{"why": "?"}'), ("a", 0.5, "key *"), ("b", None, "")]
    assert rest == "\n".join(others)
    assert "limit is 5,000" in read_score((1, [{"id": at, "score": 1} for at in range(5001)])).feedback


def test_a_commands_examples_are_stored_and_are_never_the_total(project, tmp_path):
    line = json.dumps({"id": "seen", "score": 0.5, "feedback": "x" * 90})
    project({"f.txt": "1\n", "lines": f"{line}\n" * 400, "held": line.replace("x" * 90, "HELD OUT")})
    model, store = editor(lambda text, chance, prompt: 2), tmp_path / "store.db"
    commands = {"maximize": "cat f.txt lines", "holdout": "cat held f.txt"}
    result = improve("f.txt", model=model, store=store, patience=2, **commands)
    assert (result.before, result.after) == (1, 2) and "HELD OUT" not in str(prompts(model))
    assert [len(node.measurement.examples) for node in load(result.run, store=store).tree.nodes[:2]] == [400, 400]
    with pytest.raises(InputError, match="total is missing"):
        improve("f.txt", maximize="cat lines", model=model, store=False)
    asked = solve("Go.", maximize="cat; echo; cat lines", model=ScriptedModel(["7"]), store=False, patience=1)
    assert (asked.after, len(asked.best.measurement.examples)) == (7, 400)


def wander(text, chance, prompt):
    lines = text.split("\n")
    lines[chance.randrange(4)] = f"n{chance.randrange(10)}"
    return "\n".join(lines)


def digits(text):
    return by_example({at: int(line[1:]) / 9 for at, line in enumerate(text.split("\n"))})


def test_a_seeded_tree_does_not_depend_on_the_order_of_replies_and_resumes_for_nothing(project, tmp_path):
    project({"f.txt": "n1\nn2\nn3\nn4\n"})

    def shape(result):
        return [(node.parent and node.parent.id, node.other_parents, node.answer) for node in result.tree]

    store, budget = tmp_path / "store.db", Budget(requests=40)
    models = Shuffled(1), Shuffled(2)
    for model in models:
        model.inner = editor(wander)
    first, second = (climb(digits, model, budget=budget) for model in models)
    assert shape(first) == shape(second) and any(node.other_parents for node in first.tree)
    model, noise = editor(wander), random.Random(0)
    noisy = scoring(lambda text: digits(text)[0] + noise.gauss(0, 0.02))
    stored = improve("f.txt", maximize=noisy, model=model, store=store, budget=budget)
    again = resume(stored.run, store=store, model=model, maximize=noisy)
    assert (shape(again), again.paid.requests) == (shape(stored), 0)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [("Abc", "aBc", "ABc"), ("abcx", "abcy", "abcxy"), ("bc", "ab", "b"), ("Abc", "AbC", "AbC"), ("aXc", "aYc", None)],
)
def test_a_three_way_merge(ours, theirs, expected):
    found = merged(*({"f.txt": tuple(text)} for text in ("abc", ours, theirs)))
    assert found == (expected and {"f.txt": tuple(expected)})


@pytest.mark.parametrize(
    ("command", "output", "scores", "alone"),
    [
        ("python accuracy.py", "took long\naccuracy 0.5", (1, 1), False),
        ("wc -c f.txt", "12 f.txt", (1, 1), False),
        ("python accuracy.py", "0.5", (1, 2), True),
        ("python run.py", "0.01s", (1, 1), True),
        ("python run.py", "200 req/s", (1, 1), True),
        ("python timing.py", "2", (1, 1), True),
    ],
)
def test_a_score_that_may_be_a_timing_is_told(command, output, scores, alone):
    assert may_be_a_timing(command, [Trial(True, 1, output, score) for score in scores]) == alone


@pytest.mark.parametrize(("output", "jobs", "most"), [("1", None, 4), ("1 ms", None, 1), ("1", 2, 2)])
def test_other_scores_run_side_by_side(project, monkeypatch, output, jobs, most):
    project({"f.txt": "0\n"})
    running, seen, joined = [], [0], asyncio.Event()

    async def execute(self, *arguments):
        running.append(self)
        seen.append(len(running))
        if len(running) == most:
            joined.set()
        if len(seen) > 4:  # past the start, give the others of the wave their chance
            await asyncio.wait([asyncio.ensure_future(joined.wait())], timeout=0.1)
        await asyncio.sleep(0)
        running.pop()
        return Trial(True, 1, output, 1.0)

    monkeypatch.setattr(evaluator.Evaluator, "_execute", execute)
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    model = editor(lambda text, chance, prompt: chance.random())
    improve("f.txt", maximize="./count", model=model, store=False, patience=20, jobs=jobs, seed=0)
    assert max(seen) <= most and (max(seen) > 1) == (most > 1)


class Continuing(ScriptedModel):
    capabilities = frozenset({"small", "continues"})


SLOW = """def total(rows):
    \"\"\"A long docstring, which is no line of code, however long it may be.\"\"\"
    found = 0
    for row in rows:
        # So is this comment none, though it is the longest and lies deep.
        found += slow(row) + 1
    return slow(found)
"""


@pytest.mark.parametrize("kind", [Small, Continuing])
def test_a_small_model_replaces_a_line_on_every_other_turn_the_deepest_first(project, kind):
    project({"f.py": SLOW})
    asked = []

    def reply(prompt, seed):
        prefill = model.requests[-1].prefill
        if "Change one line" not in prompt:
            return "No idea."
        asked.append(re.findall(r"```python\n(.*)\n```", prompt + prefill)[-1])
        new = asked[-1].replace("slow", "abs")
        return f"{new}\n" if prefill else f"```python\n{new.strip()}\n```"

    def score(folder):
        text = (folder / "f.py").read_text()
        return 1 + text.count("slow") if "return" in text else None

    model = kind(reply)
    result = improve(
        "f.py", minimize=score, model=model, proposers=["edit"], patience=8, store=False, apply=True, seed=0
    )
    assert [line.strip() for line in asked[:2]] == ["found += slow(row) + 1", "return slow(found)"]  # not its own again
    assert Path("f.py").read_text() == SLOW.replace("slow", "abs")
    assert result.after == 1 and len(asked) < 15  # copies of a line use up the patience


def test_a_small_model_adds_to_a_prompt_under_each_heading_once(project):
    project({"f.txt": "Give the message one label.\n"})
    model = Continuing(lambda prompt, seed: " Mind the card.\n\nA remark that is no part of it.")
    climb(lambda text: (text.count("Mind") / 10, "a miss"), model, proposers=["edit"], patience=2, apply=True)
    added = "\nExamples:\n1. Mind the card.\n\nKeep in mind:\n1. Mind the card.\n"
    assert Path("f.txt").read_text() == f"Give the message one label.\n{added}"


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("numpy==2.0\n", "a miss"),
        ("Measure twice and cut once.\n", ""),
        ("Give the message one label.\n{message}\n", "a miss"),
        ("Reply with the label only:\n", "a miss"),
    ],
)
def test_nothing_is_added_to_a_list_or_a_template_or_where_no_failure_is_shown(project, text, output):
    project({"f.txt": text})
    model = Continuing(lambda prompt, seed: "Other.")
    climb(lambda text: (0.5, output), model, patience=4)
    assert {request.prefill for request in model.requests} == {"f.txt:\n```text\n"}


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("", "from math import isqrt\nimport math\n\n\n"),
        ("#!/bin/env python\n", "#!/bin/env python\nfrom math import isqrt\nimport math\n\n\n"),
        ('"""Roots."""\n\n\n', '"""Roots."""\n\nfrom math import isqrt\nimport math\n\n\n'),
        ("import math\n\n\n", "import math\nfrom math import isqrt\n\n\n"),
        ("from own import *\n\n\n", "from own import *\n\n\n"),
    ],
)
def test_a_standard_import_that_an_edit_needs_is_added(project, head, expected):
    project({"f.py": f"{head}def root(n):\n    return n\n"})
    new = "def root(n):\n    return isqrt(n) or math.pi or log(n)\n"
    options = {"model": ScriptedModel(lambda *_: f"```python\n{new}```"), "store": False, "apply": True}
    options["budget"] = Budget(requests=1)
    improve("f.py", maximize=lambda folder: 2 + ("isqrt(" in (folder / "f.py").read_text()), **options)
    assert Path("f.py").read_text() == expected + new


def test_a_small_model_begins_a_function_with_a_comment(project):
    project({"f.py": "class A:\n    def f(self):\n\n        return 1\n"})
    model = Continuing(lambda prompt, seed: " Twice as much.\n        return 2\n")
    options = {"model": model, "proposers": ["edit"], "budget": Budget(requests=1), "store": False, "apply": True}
    improve("f.py", maximize=lambda folder: 2 + ("2" in (folder / "f.py").read_text()), **options)
    assert Path("f.py").read_text().endswith("        # Twice as much.\n        return 2\n")


def test_a_small_model_may_begin_a_rewrite_with_imports_and_the_other_functions_stay(project):
    project({"f.py": "def slow():\n    return 1\n\n\ndef other():\n    return 0\n"})
    model = Continuing(lambda prompt, seed: "import os\n\ndef slow():\n    return os.sep\n")
    options = {"model": model, "proposers": ["rewrite"], "budget": Budget(requests=1), "store": False, "apply": True}
    improve("f.py", goal="Mend slow", maximize=lambda folder: 2 + ("sep" in (folder / "f.py").read_text()), **options)
    assert model.requests[0].prefill == "Part of f.py:\n```python\n"
    assert " ".join(Path("f.py").read_text().split()) == "import os def slow(): return os.sep def other(): return 0"
