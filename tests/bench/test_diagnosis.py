"""Causes of failure, controls, and the tasks' own measures."""

import json
import runpy
from pathlib import Path

import pytest

from thinktree import Judge, Score, ScriptedModel
from thinktree.bench import bench

PUZZLE = "4 9 10 13"  # (10 - 4) * (13 - 9)
SOLUTION = "10 - 4 = 6\n13 - 9 = 4\n4 * 6 = 24"


def only_run(problem=PUZZLE, script=("nothing",), **options):
    options = {"task": "game24", "controls": False, "method": "beam"} | options
    report = bench([problem], model=ScriptedModel(script), **options)
    (run,) = report.runs()
    assert run["state"] == "done", run["error"]
    return run, next(iter(report.arms.values()))


class Contrary(Judge):
    async def score(self, run, nodes, temperatures):
        return [Score(1 - run.task.oracle(node.state)) for node in nodes]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"proposer": "legal", "judge": Contrary()}, ("pruned", 1, False)),
        ({"proposer": "legal", "judge": lambda problem, steps: 0.5, "width": 1}, ("pruned", 1, True)),
        ({"script": ["4 + 9 = 13"], "judge": "oracle"}, ("never proposed", 1, False)),
        ({"script": ["10 - 4 = 6", "6 + 9 = 15"], "judge": "oracle"}, ("never proposed", 2, False)),
        ({"proposer": "legal", "judge": "oracle", "method": "dfs", "steps": 1}, ("out of budget", 2, False)),
        ({"budget_tokens": 10}, ("out of budget", 1, False)),
        ({"method": "cot", "script": ["10 - 4 = 6\n6 + 9 = 15\n13 + 15 = 28"]}, ("never proposed", 2, False)),
        ({"problem": "1 1 1 1", "proposer": "legal", "judge": "oracle"}, ("unsolvable", None, False)),
        (
            {"task": "reason", "problem": ("6 * 7?", 42), "method": "self-consistency", "script": ["41", "41", "42"]},
            ("found but not chosen", None, False),
        ),
        (
            {"task": "reason", "problem": ("6 * 7?", 42), "method": "cot", "script": ["41"]},
            ("never proposed", None, False),
        ),
    ],
)
def test_each_cause_is_told_apart(options, expected):
    run, _ = only_run(**options)
    assert (run["cause"], run["step"], run["tie"]) == expected


def test_judges_and_illegal_proposals_are_measured():
    _, contrary = only_run(proposer="legal", judge=Contrary())
    assert (contrary["judge"]["auc"], contrary["judge"]["calibration_error"]) == (0, 1) and contrary["judge"][
        "seconds"
    ] > 0
    _, oracle = only_run(script=["10 - 4 = 6\n7 + 7 = 14", "13 - 9 = 4", "4 * 6 = 24"], judge="oracle")
    assert (oracle["role"], oracle["accuracy"]["value"], oracle["illegal"]) == ("ceiling", 1, 0.25)


def test_the_check_the_vote_and_pass_at_k_stay_apart():
    script = ["Answer: 4 + 9 + 10 + 13 = 24"] * 2 + [SOLUTION]
    for blind, right in ((False, 1), (True, 0)):
        _, arm = only_run(script=script, method="self-consistency", samples=3, blind=blind)
        assert [arm[name]["value"] for name in ("accuracy", "vote_alone", "pass_at_k")] == [right, 0, 1]


def test_controls_call_no_model_and_neither_they_nor_a_ceiling_is_recommended():
    model = ScriptedModel(["no idea"])
    puzzles = [f"{a} {b} 4 6" for a in range(1, 7) for b in (a, a + 1)]  # a / a or b - a is 1
    methods = ["io", "cot", "beam proposer=legal judge=oracle"]
    report = bench(puzzles, task="game24", model=model, method=methods, width=3, trees=0)
    *_, ceiling, guessing, half_exact = report.arms.values()
    assert [arm["role"] for arm in (ceiling, guessing, half_exact)] == ["ceiling", "control", "control"]
    assert ceiling["accuracy"]["value"] == 1 and half_exact["accuracy"]["value"] > guessing["accuracy"]["value"]
    assert half_exact["judge"]["auc_by_step"]["2"] == 1 > half_exact["judge"]["auc_by_step"]["1"]
    assert guessing["tokens"]["value"] == half_exact["tokens"]["value"] == 0
    assert report.summary["verdict"]["use"] is None and "no method is shown to beat the control" in report.verdict


def test_a_crossword_gets_the_best_visited_state_and_its_pruned_word():
    def script(prompt, seed):
        if "Is there a five-letter word" in prompt:
            return "impossible" if "Letters: H" in prompt else "maybe"
        return "h1. HEART (high)\nh1. LUNGS (low)"

    clues = "\n".join(f"Clue {n}" for n in range(10))
    run, arm = only_run((clues, "HEARTEMBERABUSERESINTREND"), script, task="crossword", method="dfs")
    assert (run["cause"], run["step"]) == ("pruned", 1) and arm["judge"]["good"] == arm["judge"]["bad"] == 1
    assert run["measures"]["words"] == 0 and run["measures"]["best visited words"] == 0.1


def test_code_is_graded_by_tests_that_the_search_never_sees():
    problem = 'def double(n):\n    """\n    >>> double(2)\n    4\n    """\n'
    model = ScriptedModel(["```python\ndef double(n):\n    return n * n\n```"])
    report = bench([(problem, "assert double(31) == 62")], task="code", model=model, method="cot")
    (run,) = report.runs()
    assert (run["status"], run["correct"]) == ("solved", False) and "62" not in json.dumps(model.requests[0].messages)


def test_gpt4s_recorded_search_is_diagnosed_as_its_log_shows(shared_data):
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "results.py"))
    file = shared_data / "game24_gpt4_search.jsonl"
    arm = script["recorded_search"](file)
    finals = [[each["correct"] for each in json.loads(line)["final"]] for line in file.read_text().splitlines()]
    assert arm["accuracy"]["value"] == sum(final[0] for final in finals) / 50
    assert arm["any_of_b"]["value"] == sum(map(any, finals)) / 50
    assert arm["failures"]["pruned"] == arm["failures_by_step"]["1"]["pruned"] > 0
    assert 0.7 < arm["judge"]["auc_by_step"]["1"] < 0.82 and arm["judge"]["auc_by_step"]["2"] > 0.95
