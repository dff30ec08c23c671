"""After the first pass: rivals, their behaviour, and the shrinking of the winner."""

import random
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from thinktree import Budget, ScriptedModel, improve, load, resume
from thinktree.improving.review.dead_code import without_dead_code
from thinktree.improving.review.pieces import Pieces

pytestmark = pytest.mark.real

EXAMPLES = Path(__file__).parents[2] / "examples"


def writer(*texts):
    return ScriptedModel([f"```\n{text.strip()}\n```" for text in texts])


def fix(project, source, asserts, *replies, **options):
    project({"m.py": source, "check.py": f"from m import *\n{asserts}\n"})
    usual = {"check": "python check.py", "model": writer(*replies), "store": False, "seed": 0, "steps": len(replies)}
    return improve("m.py", **usual | options)


def changed(result):
    return re.findall(r"(?m)^[-+](?![-+]).*", result.answer)


def test_a_rewritten_loop_comes_out_as_one_token_everywhere(project):
    folder = project({})
    shutil.copytree(EXAMPLES / "invoices", folder, dirs_exist_ok=True)
    source = folder / "invoices/discounts.py"
    before = source.read_text()
    body = "    for tier in TIERS:\n        if quantity >= tier[0]:\n            return tier[1]\n    return 0"
    model = writer(f"def percent_off(quantity):\n{body}")
    result = improve("invoices/discounts.py", check="pytest -q", model=model, steps=1, apply=True)
    assert changed(result) == ["-        if quantity > least:", "+        if quantity >= least:"]
    assert source.read_text() == before.replace("> least", ">= least")
    stored = load()
    assert stored.answer == stored.best.answer == result.answer
    assert (stored.best.author, stored.best.parent.id, stored.confidence) == ("shrink", 1, 0.9)
    assert stored.best.parent.why == "it passes the check, but #2 is the part of it that the check needs"


DRESSED = '''import math


def area(radius):
    """Of a circle."""
    # The radius is in metres.
    if radius < 0:
        raise ValueError('negative')  # no such circle

    return math.pi * radius * 2


def label():
    return 'circle'
'''
UNDRESSED = """import math
import os

def area(radius: float) -> float:
  if (radius<0):
    raise ValueError("negative")
  # now it is squared
  return math.pi * radius ** 2

def label():
  return "disc"
"""


@pytest.mark.parametrize("unsafe", [False, True])
def test_comments_quotes_layout_and_unrelated_changes_come_back(project, unsafe):
    result = fix(project, DRESSED, "assert round(area(3)) == 28", UNDRESSED, unsafe_no_sandbox=unsafe)
    assert changed(result) == ["-    return math.pi * radius * 2", "+    return math.pi * radius ** 2"]
    assert "without its change of `label`" in result.reason


HALVES = {
    "a bound that variations reach": (
        "def f(x):\n    if x <= 10:\n        return 'low'\n    if x > 50:\n        return 'high'\n    return 'mid'\n",
        "assert f(10) == 'mid'",
        {"<=": "<", "> 50": ">= 50"},
    ),
    "a branch that nothing reaches": (
        "def f(x):\n    if isinstance(x, bytes):\n        return len(x) - 1\n    return x + 2\n",
        "assert f(3) == 6",
        {" - 1": "", "x + 2": "x * 2"},
    ),
    "the same bug in another function": (
        "def f(x):\n    return x > 5\n\n\ndef g(y):\n    return y > 9\n",
        "assert f(5)",
        {">": ">="},
    ),
    "a bound that variations miss": (
        "def f(x):\n    return x + 2\n\n\ndef g(y, top):\n    return f(y) < top\n",
        "assert f(3) == 6 and g(3, 900)",
        {"+": "*", "<": "<="},
    ),
    "the mirror of the bug": (
        "def f(x):\n    return x > 5\n\n\ndef g(y):\n    return y < 9\n",
        "assert f(5)",
        {">": ">=", "<": "<="},
    ),
    "the entries of a table that no call looks up": (
        "def f(sides):\n    marks = {\n        'left': 'old <',\n        'right': 'old >',\n    }\n"
        "    return [marks.get(side.name) for side in sides]\n",
        "import types\nassert f([types.SimpleNamespace(name='left')]) == ['new <']",
        {"old": "new"},
    ),
    "the arm of a conditional that no call takes": (
        "def f(row):\n    return 'old' if hasattr(row, 'rare') else row + 2\n",
        "assert f(3) == 6",
        {"old": "new", "+": "*"},
    ),
    "a default": ("def f(x, by=1):\n    return x + by\n", "assert f(3, 2) == 6", {"+": "*", "by=1": "by=2"}),
    "private state": (
        "class Box:\n    _n = 0\n\n    def f(self, x):\n        self._n = x - 1\n        return x + 2\n",
        "assert Box().f(3) == 6",
        {" - 1": "", "x + 2": "x * 2"},
    ),
    "arguments that cannot be kept": (
        "def f(g, x):\n    if x > 50:\n        return 0\n    return g(x) + 2\n",
        "assert f(lambda x: x, 3) == 6",
        {"> 50": ">= 50", "+ 2": "* 2"},
    ),
}


@pytest.mark.parametrize("case", HALVES)
def test_the_half_of_a_fix_that_no_test_reaches_stays(project, case):
    source, asserts, edits = HALVES[case]
    fixed = source
    for old, new in edits.items():
        fixed = fixed.replace(old, new)
    assert fix(project, source, asserts, fixed, apply=True).status == "solved"
    assert Path("m.py").read_text() == fixed


def test_another_language_gets_its_comments_back_and_no_claim_about_behaviour(project):
    source = "// Doubles.\nfunction f(x) {\n  if (x > 50) return 'big'; // too many\n  return x + 2;\n}\n"
    project({"m.js": source})
    reply = 'function f(x) {\n    if (x >= 50) return "big"\n    return @\n}'
    model = writer(reply.replace("@", "x * 2"), reply.replace("@", "2 * (x + 0)"))
    result = improve("m.js", check="grep -q '[*]' m.js", model=model, store=False, steps=2, apply=True)
    assert Path("m.js").read_text() == source.replace("> 50", ">= 50").replace("+", "*")
    assert "could not be compared" in result.reason and result.confidence == 0.9


def test_a_change_that_the_check_needs_stays_though_it_means_nothing(project):
    project({"m.py": "# one\nA = 'a'\n\n\nB = 'b'\n"})
    model = writer('A = "a"\n\n\nB = "b"')
    result = improve("m.py", check="""grep -q '"b"' m.py""", model=model, store=False, steps=1)
    assert changed(result) == ["-B = 'b'", '+B = "b"']


def test_under_a_score_the_diff_is_left_alone(project):
    project({"m.py": "A = 'a'\nB = 1\n"})
    model = writer('A = "a"\nB = 2')
    result = improve("m.py", maximize="tail -1 m.py", model=model, store=False, steps=1)
    assert '+A = "a"' in result.answer


MEAN = "def mean(xs):\n    return sum(xs) / len(xs)\n"


def test_the_fix_that_changes_least_behaviour_wins_and_the_difference_is_told(project):
    small, careful = MEAN.replace("len(xs)", "2"), MEAN.replace("len(xs)", "len(xs) if xs else 0")
    result = fix(project, MEAN, "assert mean([2, 4]) == 3\nassert mean([]) == 0", small, careful)
    assert "if xs else 0" in result.answer
    assert re.search(r"behaves differently: `mean\(\[(\d)\]\)` gives \1.0 with this fix, and gives", result.reason)
    assert result.confidence == 0.6


def test_a_fix_of_one_case_does_not_beat_a_fix_of_all(project):
    source = "def f(x):\n    return sum(x > least for least in (10, 50))\n"
    replies = source.replace("x > least", "x > least or x == least == 10"), source.replace(">", ">=")
    result = fix(project, source, "assert f(9) == 0\nassert f(10) == 1", *replies)
    assert ">=" in result.answer and "`f(50)` gives 2 with this fix, and gives 1 with that one" in result.reason


def test_a_call_with_equal_arguments_tells_a_fix_from_a_smaller_one(project):
    source = "def cut(s, end):\n    return s[: -len(end)] if s.endswith(end) else s\n"
    replies = source.replace("] if", "] or s if"), source.replace("if s", "if len(end) > 0 and s")
    result = fix(project, source, "assert cut('name.py', '.py') == 'name'\nassert cut('name', '') == 'name'", *replies)
    assert "len(end) > 0" in result.answer
    assert "`cut('.py', '.py')` gives '' with this fix, and gives '.py' with that one" in result.reason


def test_fixes_that_agree_beat_a_smaller_one_that_stands_alone(project):
    source = "def f(x):\n    return x + 2\n"
    replies = [source.replace("x + 2", new) for new in ("x + 3", "sum([x, x])", "int(2 * x)")]
    result = fix(project, source, "assert f(3) == 6", *replies)
    assert "x + 3" not in result.answer
    assert re.search(r"but more of the fixes behave as #\d+ does", result.tree.nodes[1].why)


TIERS = """def percent(n):
    return 5 if n > 10 else 0


def total(n, unit):
    return n * unit * (100 - percent(n)) // 100
"""


def test_a_fix_of_the_cause_beats_one_in_its_caller(project):
    replies = TIERS.replace(">", ">="), TIERS.replace("- percent(n)", "- percent(n + 1)")
    assert ">=" in fix(project, TIERS, "assert total(10, 100) == 950", *replies).answer


def test_a_fix_that_singles_out_a_tests_value_is_doubted_and_loses_to_a_rival(project):
    asserts, fitted = "assert total(10, 100) == 950", TIERS.replace("n > 10", "n > 10 or n == 10")
    alone = fix(project, TIERS, asserts, fitted)
    assert "It singles out 10" in alone.reason and alone.confidence == 0.5
    longer = TIERS.replace("5 if n > 10 else 0", "0 if max(n, 0) < 10 else 5")
    result = fix(project, TIERS, asserts, fitted, longer)
    assert "==" not in result.answer
    assert re.search(r"but it is in more doubt than #\d+. It singles out 10", result.tree.nodes[1].why)


def test_code_that_a_fix_leaves_unreachable_is_deleted(project):
    old = "    y = x + 2\n\n    # The sum.\n    return y\n"
    new = "    if x < 0:\n        raise ValueError\n    else:\n        return 2 * x\n"
    result = fix(project, f"def f(x):\n{old}", "assert f(3) == 6", f"def f(x):\n{new}{old}", apply=True)
    assert result.status == "solved" and Path("m.py").read_text() == f"def f(x):\n{new}"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def f():\n    yield 1", "def f():\n    return\n    yield 1"),
        ("def f():\n    return 1\n    draft()", "def f():\n    return 2\n    draft()"),
        ("def f(x):\n    return 1", "def f(x):\n    if x:\n        return 2\n    return 1"),
        ("def f():\n    return 1", "def f():\n    return 2; g(\n        1)"),
    ],
)
def test_code_that_runs_or_matters_or_was_dead_before_stays(old, new):
    start, version = ({"m.py": tuple(text.split("\n"))} for text in (old, new))
    assert without_dead_code(start, version) == version


GUARDED = "def mean(xs):\n    if not xs:\n        return 0\n    return sum(xs) / (len(xs) + 1)\n"


def test_a_guard_that_a_rewrite_lost_comes_back(project):
    result = fix(project, GUARDED, "assert mean([3, 5]) == 4", MEAN)
    assert "-    if not xs" not in result.answer and result.confidence == 0.9


def test_a_call_that_now_crashes_is_told_unless_the_fix_raises_on_purpose(project):
    source = "def mean(xs):\n    return sum(xs) / (len(xs) + 1)\n"
    result = fix(project, source, "assert mean([3, 5]) == 4", MEAN)
    assert "`mean([])` raises ZeroDivisionError with this fix" in result.reason and result.confidence == 0.5
    refusing = MEAN.replace("    return", "    if not xs:\n        raise ValueError\n    return")
    assert fix(project, source, "assert mean([3, 5]) == 4", refusing).confidence == 0.9
    expecting = "import unittest\nunittest.TestCase().assertRaises(ZeroDivisionError, mean, [])"
    assert fix(project, source, expecting, MEAN).confidence == 0.9


def test_fixes_that_behave_alike_cost_no_confidence(project):
    source = "def f(x):\n    return x + 2\n"
    result = fix(project, source, "assert f(3) == 6", source.replace("+", "*"), source.replace("x + 2", "2 * x"))
    assert "gave the same in" in result.reason and result.confidence == 0.9


UNIQUE = '''def unique(xs):
    """In order.

    >>> unique([3, 1])
    [3, 1]
    """
    return list(xs)
'''


def test_a_broken_example_of_a_docstring_is_told_and_loses_to_a_rival(project):
    asserts, breaking = "assert unique([1, 1, 2]) == [1, 2]", UNIQUE.replace("list(xs)", "list(set(xs))")
    alone = fix(project, UNIQUE, asserts, breaking)
    assert "which held before: `unique([3, 1])`" in alone.reason and alone.confidence == 0.3
    keeping = UNIQUE.replace("list(xs)", "list(dict.fromkeys(xs))")
    assert "fromkeys" in fix(project, UNIQUE, asserts, breaking, keeping).answer


@pytest.mark.parametrize("trouble", ["while True: pass", "__import__('os').abort()", "raise SystemExit(3)"])
def test_a_variation_that_hangs_or_crashes_loses_nothing(project, trouble):
    source = f"def f(x):\n    if x == 0:\n        {trouble}\n    return x + 2\n"
    result = fix(project, source, "assert f(3) == 6", source.replace("+", "*"))
    assert (result.status, result.stopped) == ("solved", "finished")


def test_a_secret_is_neither_varied_nor_stored(project, monkeypatch, tmp_path):
    monkeypatch.setenv("API_TOKEN", "q8Zr2LmXv41TbWk9")
    source = "def f(text):\n    return text\n"
    asserts = "import os\nassert f(os.environ['API_TOKEN']).endswith('!')\nassert f('a') == 'a!'"
    replies = [source.replace("return text", f"return {new} + '!'") for new in ("text", "text.strip()")]
    result = fix(project, source, asserts, *replies, env=["API_TOKEN"], store=tmp_path / "runs.db")
    sqlite3.connect(tmp_path / "runs.db").execute("pragma wal_checkpoint").connection.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*")).lower()
    assert result.status == "solved" and b"q8zr2lmx" not in stored and b"v41tbwk9" not in stored


def late_fixes(wrong):
    """Its first replies are wrong, and then each is another fix."""
    bodies = iter([*(f"x + {n + 10}" for n in range(wrong)), *(f"x * 2{' + 0' * n}" for n in range(20))])
    return ScriptedModel(lambda prompt, seed: f"```\ndef f(x):\n    return {next(bodies)}\n```")


def passes(folder):
    return "*" in (folder / "m.py").read_text()


@pytest.mark.parametrize(("wrong", "requests"), [(0, 1), (9, 12)])
def test_rivals_are_bought_only_while_they_are_cheap(project, wrong, requests):
    project({"m.py": "def f(x):\n    return x + 2\n"})
    result = improve("m.py", check=passes, model=late_fixes(wrong), width=1, proposers=["rewrite"], store=False, seed=0)
    assert (result.status, result.usage.requests) == ("solved", requests)


def test_a_budget_that_ends_among_the_rivals_is_no_stop(project):
    project({"m.py": "def f(x):\n    return x + 2\n"})
    options = {"width": 1, "proposers": ["rewrite"], "store": False, "seed": 0, "budget": Budget(requests=10)}
    result = improve("m.py", check=passes, model=late_fixes(9), **options)
    assert (result.status, result.stopped) == ("solved", "finished")


def test_a_resumed_run_replays_its_review_with_no_command(project, monkeypatch):
    replies = [MEAN.replace("len(xs)", "2"), "def mean(xs):\n    return sum(xs)/len(xs) if xs else 0"]
    first = fix(project, MEAN, "assert mean([2, 4]) == 3\nassert mean([]) == 0", *replies, store=None)
    monkeypatch.setattr("thinktree.sandbox.execute", None)
    again = resume(first.run, model=writer(*replies))
    assert (again.answer, again.reason, again.paid.requests) == (first.answer, first.reason, 0)
    assert again.best.author == "shrink"


@pytest.mark.parametrize("path", ["m.py", "m.js", "notes.txt"])
def test_all_the_pieces_make_the_change_and_none_the_start(path):
    chance = random.Random(0)
    words = ["a", "b", " ", "  ", "\t", "#", "//", "/*", "*/", '"', "'", '"""', "`", "\\", "(", "=", "1", "é"]
    for _ in range(300):
        pool = ["".join(chance.choices(words, k=chance.randrange(6))) for _ in range(8)]
        old, new = ({path: tuple(chance.choices(pool, k=chance.randint(1, 7)))} for _ in range(2))
        pieces = Pieces(old, new)
        assert (pieces.version([]), pieces.version(pieces.all)) == (old, new)
