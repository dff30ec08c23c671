import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import thinktree
from thinktree.core.errors import Illegal, InputError
from thinktree.core.tree import Tree
from thinktree.tasks.code import Code
from thinktree.tasks.code.program import read_program, read_spec
from thinktree.tasks.code.suite import examples, read_suite

BARE = 'def double(x):\n    """Twice x."""\n'
STUB = 'import math\n\n\ndef double(x):\n    """Twice x.\n    >>> double(2)\n    4\n    >>> double(3)\n    6\n    """\n'
RIGHT = "def double(x):\n    return 2 * x"
HALF = "def double(x):\n    return x * x"  # right for 2, wrong for 3


def check(task, program, problem="Double a number."):
    return asyncio.run(task.check(problem, program))


def root_of(task, problem):
    root = Tree().add(None, problem)
    root.state = task.start(problem)
    return root


def prepared(problem, *replies):
    async def ask(prompt, n):
        return list(replies)

    return asyncio.run(Code().prepare(problem, ask))


@pytest.fixture
def with_tests(tmp_path):
    def make(source, encoding="utf-8"):
        (tmp_path / "tests.py").write_bytes(source.encode(encoding))
        return Code(str(tmp_path / "tests.py"))

    return make


TEST_FILES = {
    "asserts": "assert double(2) == 4\nassert double(3) == 6",
    "import": "from solution import double\ndef test_a(): assert double(2) == 4\ndef test_b(): assert double(3) == 6",
    "any module": "import my.maths\nfrom other import *\nassert my.maths.double(2) == 4\nassert double(3) == 6",
    "relative": "from . import maths\nfrom .maths import double\nassert maths.double(2) == 4\nassert double(3) == 6",
    "named like a library": "from numbers import double\nassert double(2) == 4\nassert double(3) == 6",
    "path": "import os, sys\nsys.path.append(os.path.dirname(__file__))\nassert double(2) == 4\nassert double(3) == 6",
    "state": "seen = [double(2)]\nassert seen == [4]\nseen.append(double(3))\nassert seen[1] == 6\nprint('ok')",
    "loops": "for x in (0, 2):\n    assert double(x) == x + x\nfor x in (2, 3):\n    assert double(x) == x + x",
    "helper": "def same(a, b):\n    assert a == b\nsame(double(2), 4)\nsame(double(3), 6)",
    "main": "if __name__ == '__main__':\n    assert double(2) == 4\n    assert double(3) == 6",
    "calls itself": "def test_a(): assert double(2) == 4\nasync def test_b(): assert double(3) == 6\ntest_a()",
    "unittest": """
import unittest
class Doubling(unittest.TestCase):
    def test_a(self): self.assertEqual(double(2), 4)
    def test_b(self):
        for x in (3, 2):
            with self.subTest(x): self.assertEqual(double(x), x + x)
if __name__ == "__main__":
    unittest.main()
""",
    "pytest": """
from __future__ import annotations
import pytest
from solution import *
@pytest.fixture
def twice(tmp_path, capsys) -> Unknown: return double
@pytest.mark.parametrize("x, y", [(2, 4), (3, 6)])
def test_it(twice, x, y):
    with pytest.raises(TypeError): twice(None)
    assert twice(x) == pytest.approx(y)
@pytest.mark.skip
def test_later(): assert False
""",
    "both kinds": "import pytest\nassert double(2) == 4\ndef test_b(): assert double(3) == 6\n"
    "def test_a(): assert double(0) == 0",
}


@pytest.mark.parametrize("source", TEST_FILES.values(), ids=TEST_FILES)
def test_every_kind_of_test_file(with_tests, source):
    task = with_tests(source)
    assert check(task, RIGHT)[:2] == (1.0, True)
    assert check(task, HALF + "\ndef test_mine(): pass")[:2] == (0.5, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_test_file_saved_on_windows(with_tests, encoding):
    assert check(with_tests("assert double('é') == '\\xe9\\xe9'\r\n", encoding), RIGHT).passed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("assert f(1) == 1\nassert f(", "not valid Python .line 2"),
        ("", "has no tests"),
        ("def helper():\n    assert f(1)\nprint(f(2))", "has no tests"),
        ("assert " + "(" * 5000 + ")" * 5000, "not valid Python"),
        ("assert " + "+".join("1" * 5000), "nested too deeply"),
        ("from statistics import median\nassert median([1, 2, 3]) == 2", "no test that an empty program fails"),
        ("import pytest\n@pytest.mark.skip\ndef test_a(): assert f(1)", "no test that an empty program fails"),
    ],
    ids=range(7),
)
def test_unusable_test_files_are_refused_before_any_request(with_tests, source, message):
    with pytest.raises(InputError, match=message):
        with_tests(source).start("Anything.")


def test_a_missing_test_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        Code(str(tmp_path / "absent.py"))


def test_pytest_is_needed_only_by_files_that_use_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert read_suite(TEST_FILES["import"], "tests").functions == ("test_a", "test_b")
    with pytest.raises(InputError, match="needs pytest"):
        read_suite(TEST_FILES["pytest"], "tests")


def test_tests_that_import_several_missing_modules_get_a_warning(with_tests, caplog):
    with_tests("import json, pytest\nfrom solution import f\nfrom my_cases import CASES\nassert f(CASES)").start("Do.")
    assert "import solution and my_cases" in caplog.text


def test_the_prompt_shows_the_tests_but_not_their_import_of_the_program(with_tests):
    task = with_tests("from math import pi\nfrom solution import double\nassert double(pi) > 6")
    assert "from math import pi\nassert double(pi) > 6" in task.attempt_prompt(root_of(task, "Double.")).text


def test_an_error_after_the_last_assert_is_no_pass(with_tests):
    assert check(with_tests("assert double(2) == 4\ndouble(None)"), RIGHT)[:2] == (0.5, False)


def test_feedback_shows_the_values_and_the_line(with_tests):
    task = with_tests("def test_all():\n    for x in (2, 3):\n        assert double(x) == x + x\nassert double('a')")
    assert check(task, HALF).feedback == (
        "0 of 2 tests passed.\n"
        "Failed: assert double('a')\n"
        "  TypeError: can't multiply sequence by non-int of type 'str'\n"
        "  at line 2 of the program: return x * x\n"
        "Failed: test_all\n"
        "  assert double(x) == x + x\n"
        "  where x = 3\n"
        "  left side: 9; right side: 6"
    )
    assert "SyntaxError" in check(task, "def double(x:").feedback


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        (">>> f(1)\n'a'\nThat is all.", ["assert f(1) == 'a'"]),
        (">>> f(1) == 2", ["assert f(1) == 2"]),
        (">>> x = [1]\n>>> f(x)\n[1,\n 2]", ["x = [1]", "assert f(x) == [1, 2]"]),
        ("* f('a)') => true\nf([1]) ➞ [2]  # why", ["assert f('a)') == True", "assert f([1]) == [2]"]),
        ("So f(3) returns 4.", ["assert f(3) == 4"]),
        ("`f(1)` returns `[1, 2]`, f(2) -> 1, 2 and f(0) is odd", ["assert f(1) == [1, 2]", "assert f(2) == (1, 2)"]),
        ("assert g(1) == 2\nassert f(1) == 2, 'why'", ["assert f(1) == 2"]),
        ("f(n) = 2\nf(2) = f(1) + 1\n1 + f(1) = 3\ng(1) -> 2\nf(1) returns a list", []),
    ],
)
def test_examples_in_a_docstring(text, tests):
    assert examples(text, "f") == tests


def test_examples_that_print_or_raise():
    problem = '''def show(x):
    """
    >>> show(1)
    got one
    >>> show(2)
    Traceback (most recent call last):
    ValueError: no
    """'''
    right = "def show(x):\n    if x == 2: raise ValueError('no')\n    print('got one')"
    assert check(Code(), right, problem).passed
    assert check(Code(), "def show(x): print('got one')", problem)[:2] == (0.5, False)


def test_docstring_examples_confirm_and_the_users_tests_come_first(with_tests):
    assert check(Code(), RIGHT, STUB).passed
    assert check(Code(), HALF, STUB)[:2] == (0.5, False)
    assert check(with_tests("assert double(2) == 4"), HALF, STUB).passed


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f"Sure:\n```python\n{RIGHT}\n```\nUse it so:\n```python\nprint(double(2))\n```",
        f"The bug:\n```python\n{HALF}\n```\nFixed:\n```\n{RIGHT}\n```",
        f"<think>```\n{HALF}\n```</think>```python\n{RIGHT}",
        f"Here it is.\n\n{RIGHT}\n\nThis doubles the number.",
        "```python\nTWO = 2\n```\nThen:\n```python\ndef double(x):\n    return TWO * x\n```",
        "  def double(x):\n      return 2 * x",
        "    y = math.floor(x)\n    return 2 * y\n",
        "y = x\nreturn 2 * y",
        "y = x\n    return 2 * y",
        "    def twice(y):\n        return 2 * y\n    return twice(x)",
        "```python\n    return 2 * x\n```",
        "from __future__ import annotations\ndef double(x):\n    '''\n```\n    '''\n    return math.floor(2 * x)",
    ],
)
def test_every_shape_of_answer(reply):
    assert Code().grade(STUB, reply, "def check(candidate):\n    assert candidate(3) == 6") == {
        "correct": True,
        "tests": 1,
    }


@pytest.mark.parametrize(
    "answer", ["", "I cannot.", HALF, "    pass", "(" * 9999, "x" * 300_000, "\0\ud800"], ids=range(7)
)
def test_a_bad_answer_is_a_wrong_row(answer):
    assert not Code().grade(STUB, answer, "assert double(3) == 6")["correct"]


def test_grading_without_a_target():
    assert Code().grade(STUB, HALF, None) == {"correct": False, "tests": 0.5}
    with pytest.raises(InputError, match="no tests to grade"):
        Code().grade(BARE, RIGHT, None)


@pytest.mark.parametrize(
    ("problem", "entry"),
    [
        ("def f(x: int) -> int", "f"),
        ("def helper():\n    return 1\n\ndef f():\n", "f"),
        ("Fix this:\n```python\nclass Stack:\n    def pop(self): return 1\n```", "Stack"),
        ("Write a function called `slug` that shortens title(s).", "slug"),
        ("Use find(x) in log(n) time.\nassert peak([1, 2, 1]) == 1", "peak"),
        ("Without sorted(), write merge(a, b).", "merge"),
        ("Reverse the word(s) of a sentence (in place).", ""),
    ],
)
def test_the_name_that_a_problem_asks_for(problem, entry):
    assert read_spec(problem).entry == entry


def test_a_reply_loses_its_demo_but_not_what_it_needs():
    task = Code()
    root = root_of(task, BARE)
    assert task.read_attempt(root, f"{RIGHT}\n\n# Try it\nx = 3\nassert double(x) == 7", True).thought == RIGHT
    needed = "def double(x):\n    return TWO * x\nTWO = 2\nprint(double(1))"
    assert task.read_attempt(root, needed, True).thought == needed
    assert task.key(task.step(root.state, RIGHT + "  # twice").state) == task.key(task.step(root.state, RIGHT).state)
    with pytest.raises(Illegal):
        task.read_attempt(root, "```python\n```", True)


def test_written_tests_are_weighed_by_agreement_and_never_confirm():
    reply = (
        "assert double(2) == 4\nassert double(3) == 6\nassert double(1) == 5\nassert True\nassert double(y)\nassert (("
    )
    task = prepared(BARE, reply, "assert double(2) == 4  # again")
    programs = [RIGHT, "def double(x):\n    return x + x", HALF, "def double(x):\n    return 5"]
    checks = [check(task, program, BARE) for program in programs]
    assert [each[:2] for each in checks] == [(2 / 3, None), (2 / 3, None), (1 / 3, None), (1 / 3, None)]
    assert task.weigh(programs) == [7 / 9, 7 / 9, 4 / 9, 2 / 9]  # the tests weigh 1 + 3, 1 + 2 and 1 + 1
    assert check(prepared(BARE, "assert double(2) == 4"), RIGHT, BARE)[:2] == (1.0, None)
    assert check(task, "def double(x:", BARE).passed is False
    assert Code().weigh(programs) is None


def test_written_tests_name_the_function_of_a_bare_description():
    task = prepared("Double a number.", "assert abs(twice(21)) == 42")
    prompt = task.attempt_prompt(root_of(task, "Double a number.")).text
    assert "twice(21)" in prompt and "42" not in prompt
    assert check(task, RIGHT).passed is False


def test_with_no_tests_at_all_a_program_only_has_to_load(caplog):
    task = prepared(BARE, "I cannot.")
    assert "no usable test" in caplog.text
    assert [check(task, program, BARE).passed for program in (RIGHT, "1 / 0", "x = 1")] == [None, False, False]


def test_the_humaneval_reference_solutions_pass_and_empty_bodies_fail(shared_data):
    rows = [json.loads(line) for line in (shared_data / "humaneval.jsonl").read_text().splitlines()]
    assert len(rows) == 82
    assert [read_spec(row["prompt"]).entry for row in rows] == [row["entry_point"] for row in rows]

    def passes(row, answer):
        return Code().grade(row["prompt"], answer, f"{row['test']}\ncheck({row['entry_point']})")["correct"]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda row: passes(row, row["canonical_solution"]), rows)) == [True] * 82
        assert not any(pool.map(lambda row: passes(row, "    pass"), rows[::8]))
    for row in rows:
        whole = read_program(read_spec(row["prompt"]), row["prompt"] + row["canonical_solution"])
        assert whole.endswith(row["canonical_solution"].rstrip())


def repairer(messages):
    """Writes the half-right program until it is shown the failure."""
    return f"```python\n{RIGHT if 'left side: 9; right side: 6' in messages[-1]['content'] else HALF}\n```"


@pytest.mark.parametrize("method", ["refine", "beam", "dfs", "mcts", "tout-beam", "tout-dfs"])
def test_a_search_repairs_a_program_from_its_failure(method):
    result = thinktree.solve(STUB, task="code", method=method, model=repairer, store=False)
    assert (result.status, result.answer) == ("solved", f"import math\n\n\n{RIGHT}")
    assert [node.value for node in result.tree if node.check and node.fate != "merged"] == [0.5, 1]


@pytest.mark.parametrize("method", ["io", "cot", "self-consistency", "best-of-n"])
def test_a_baseline_never_returns_a_program_that_fails(method):
    result = thinktree.solve(STUB, task="code", method=method, model=repairer, store=False)
    assert (result.status, result.answer) == ("no_answer", None)
    assert thinktree.solve(STUB, task="code", method=method, model=lambda _: RIGHT, store=False).status == "solved"


def test_a_search_on_written_tests_is_only_answered():
    def model(messages):
        asks_for_tests = "Do not write the program" in messages[-1]["content"]
        return "assert double(2) == 4\nassert double(3) == 6" if asks_for_tests else repairer(messages)

    result = thinktree.solve(BARE, task="code", model=model, store=False)
    assert (result.status, result.answer) == ("answered", RIGHT)


@pytest.mark.parametrize(("embedded", "method", "programs"), [(True, "best-of-n", 8), (False, "beam", 2)])
def test_an_embedded_model_writes_fresh_programs_by_default(embedded, method, programs):
    model = thinktree.ScriptedModel([f"```python\n{RIGHT}\n```"])
    model.embedded = embedded
    result = thinktree.solve(BARE, task="code", model=model, store=False, answer_tokens=99)
    assert (result.settings["method"], result.settings["judge"]) == (method, "tests")
    assert len(result.tree.root.children) == programs


def test_an_embedded_model_continues_the_tests_and_the_docstring():
    model = thinktree.ScriptedModel(
        lambda prompt, seed: ("3) == 6" if "Do not write" in prompt else "\n    return 2 * x") + "\n```\nSo it doubles."
    )
    model.embedded = True
    result = thinktree.solve(BARE, task="code", model=model, store=False, method="beam", depth=1)
    assert [request.prefill for request in model.requests] == [
        "```python\nassert double(",
        f"```python\n{BARE.strip()}",
    ]
    assert (result.status, result.answer, result.score) == ("answered", f"{BARE.strip()}\n    return 2 * x", 1)
