"""A resumed run keeps its settings and what it observed, and says when it cannot keep its samples."""

import sys

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.toy import METHODS, Shuffled, fallible_server, shape

from thinktree import Budget, ScriptedModel, resume, solve
from thinktree.core.options import options_of, parameters_of
from thinktree.judges.consensus import Consensus
from thinktree.tasks import reason
from thinktree.tasks.code.runner import Runner


def numbers():
    return ScriptedModel(lambda prompt, seed: str(seed % 1000))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_check_runs_once_on_each_answer(asynchronous):
    seen = []

    def check(problem, answer):
        seen.append(answer)
        return len(seen) / 100, f"try {len(seen)}"  # so that a second run of it would change the tree

    async def later(problem, answer):
        return check(problem, answer)

    options = {"model": numbers(), "check": later if asynchronous else check}
    first = solve("Name a number.", **options, budget_requests=2, seed=1)
    whole = resume(**options, budget_requests=100)
    assert first.nodes < whole.nodes and len(seen) == len(set(seen)) == whole.nodes - 1
    assert shape(resume(**options)) == shape(whole) and len(seen) == whole.nodes - 1
    solve("Name a number.", **options, budget_requests=2, seed=1)  # a new run looks afresh
    assert len(seen) > len(set(seen))


def test_another_check_or_an_edited_script_runs_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, model = tmp_path / "check.py", numbers()
    script.write_text("print('x', file=open('log', 'a')); raise SystemExit(1)")
    first = solve("Name a number.", model=model, check=[sys.executable, "check.py"], method="best-of-n", branch=2)
    assert (first.status, resume(model=model).status, (tmp_path / "log").read_text()) == ("no_answer",) * 2 + (
        "x\nx\n",
    )
    script.write_text("pass")
    assert resume(model=model).status == "solved"
    assert resume(model=model, check=lambda problem, answer: False).status == "no_answer"
    assert resume(model=model, check=lambda problem, answer: True).status == "solved"


def test_programs_keep_the_worth_that_their_written_tests_gave_them(monkeypatch):
    def script(prompt, seed):
        if "Write six tests" in prompt:
            return "assert double(0) == 0\nassert double(2) == 4\nassert double(3) == 7"
        return f"```python\ndef double(x):\n    return x * {seed % 3 + 1}\n```"

    model = ScriptedModel(script)
    first = solve("def double(x):\n    'Twice x.'", task="code", model=model, method="best-of-n", branch=3)
    monkeypatch.setattr(Runner, "arun", None)
    assert shape(resume(model=model)) == shape(first) and "x * 2" in first.answer


def test_a_check_that_leaves_a_child_behind_has_passed():
    assert solve("Name a number.", model=numbers(), check="sleep 600 & true", check_seconds=20).status == "solved"


def test_a_later_change_of_a_default_does_not_touch_a_run(monkeypatch):
    model = Shuffled(0)
    whole = solve("How many apples?", model=model, seed=1, width=2, depth=6, budget_requests=500, store=False)
    solve("How many apples?", model=model, seed=1, width=2, depth=6, budget_requests=5)
    monkeypatch.setattr(reason.Reason, "defaults", lambda self, small: {"method": "mcts", "temperature": 1.0})
    monkeypatch.setattr(Consensus.__init__, "__defaults__", (5,))
    try:
        parameters_of.cache_clear(), options_of.cache_clear()
        assert shape(resume(model=model, budget_requests=500)) == shape(whole)
        assert resume(model=model, width=3).settings.items() >= {"method": "beam", "width": 3, "branch": 3}.items()
        assert resume(model=model, method="mcts").settings["temperature"] == 1.0
    finally:
        parameters_of.cache_clear(), options_of.cache_clear()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("problem", [{"problem": "How many apples?"}, {"problem": "4 9 10 13", "task": "game24"}])
def test_every_method_goes_on_to_the_tree_of_an_unbroken_run(method, problem, caplog):
    whole = solve(**problem, method=method, model=Shuffled(0), seed=2, budget_requests=60, store=False)
    for requests in (1, 3, 14):
        first = solve(**problem, method=method, model=Shuffled(1), seed=2, budget_requests=requests)
        assert shape(resume(first.run, model=Shuffled(2), budget=Budget(requests=60))) == shape(whole)
    assert caplog.messages == []


def test_a_changed_prompt_is_announced_before_anything_is_bought_again(monkeypatch, caplog):
    warned = []
    with FakeServer(fallible_server) as server:
        command("solve", "How many?", "--model", "openai:x", "--base-url", server.url, "--budget-requests", 6)
        monkeypatch.setattr(reason, "_HOW", "Think, and then answer.")
        server.fault = lambda request: warned.append("A prompt has changed" in caplog.text)
        assert "A prompt has changed since this run began" in command("resume", "--budget-requests", 9).err
    assert warned and all(warned)
