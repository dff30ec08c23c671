"""Rows that reasoning-gym grades, with a small stand-in for that package. Also arms with a task of their own."""

import json
import sys
from pathlib import Path

import pytest

from thinktree import InputError, ScriptedModel
from thinktree.bench import bench
from thinktree.sandbox import interpreter

PACKAGE = """
class factory:
    DATASETS = {"double": 2, "triple": 3}

class create_dataset:
    def __init__(self, family, size, seed):
        self.family, self.seed = family, seed

    def __getitem__(self, index):
        number = self.seed + index
        return {"question": f"What is the {self.family} of {number}?", "wanted": number * factory.DATASETS[self.family]}

    def score_answer(self, answer, entry):
        return 1.0 if eval(answer) == entry["wanted"] else 0.05
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "packages"
    folder.mkdir()
    (folder / "reasoning_gym.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(interpreter, "package_folders", lambda: [str(folder)])
    yield
    sys.modules.pop("reasoning_gym", None)


def row(family, index=0):
    return {"family": family, "seed": 7, "index": index, "problem": f"What is the {family} of {7 + index}?"}


def test_the_package_grades_each_family_and_no_search_sees_its_columns(installed, run, server):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, [row("double"), row("double", 1), row("triple")])))
    server.reply = lambda messages, seed: "Answer: 14"
    done = run("--data", "rows.jsonl", "--method", "cot")
    families = json.loads(Path("out/report.json").read_text())["families"]
    assert {family: rates["cot"]["value"] for family, rates in families.items()} == {"double": 0.5, "triple": 0}
    assert "% right by family" in done.out
    assert "gym" not in json.dumps(server.bodies)


def test_an_answer_that_the_grader_evaluates_reaches_no_file(installed, tmp_path):
    answer = f"open({str(tmp_path / 'written')!r}, 'w') and 14"
    report = bench([row("double")], model=ScriptedModel([f"Answer: {answer}"]), method="cot")
    (outcome,) = report.runs()
    assert (outcome["state"], outcome["answer"], outcome["correct"]) == ("done", answer, False)
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("bad", "said"),
    [(row("doubel"), "Did you mean 'double'"), (row("double") | {"seed": 8}, "makes another problem")],
)
def test_a_row_that_the_package_does_not_make_is_refused(installed, bad, said):
    with pytest.raises(InputError, match=f"Item 2.*{said}"):
        bench([row("double"), bad], model=ScriptedModel([]))


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "reasoning_gym", None)
    with pytest.raises(InputError, match="pip install reasoning-gym"):
        bench([row("double")], model=ScriptedModel([]))


def test_an_arm_may_have_its_own_task_and_is_graded_like_the_others():
    def model(messages):
        return "Answer: 24" if "Riddle" in messages[-1]["content"] else "Answer: 2 * 3 * 4"

    Path("riddle.py").write_text(
        "import thinktree\nclass Riddle(thinktree.Task):\n    def goal(self, node): return 'Riddle ' + node.problem\n"
    )
    methods = ["io task=riddle.py:Riddle", "io"]
    report = bench(["2 3 4"], task="game24", model=model, method=methods, controls=False)
    graded = {run["arm"]: (run["answer"], run["correct"]) for run in report.runs()}
    assert graded[methods[0]] == ("24", False)
    assert graded["io"][1]
