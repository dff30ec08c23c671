"""`improve` finds the place of a fault, and its prompts show what a person would look at."""

import itertools
import math
import random
import re
import shutil

import pytest

from thinktree import ScriptedModel, improve, resume
from thinktree.core.model import EMBEDDED, Reply, Sample, Token
from thinktree.improving.locate.missing import Missing, missing
from thinktree.improving.locate.ranking import Clues, Ranker
from thinktree.improving.locate.report import Failure, Report
from thinktree.improving.prompts.repair import lookups

pytestmark = pytest.mark.real

UNITTEST = "python -m unittest"
FILLER = "".join(f"def filler_{n}(x):\n    return x + {n}\n\n\n" for n in range(700))
SHOP = {
    "shop.py": "import rules\n\n\ndef price(n):\n    return rules.scale(n) - rules.rebate(n)\n",
    "rules.py": f"{FILLER}def scale(n):\n    return n * 10\n\n\n"
    "def rebate(n):\n    if n > 5:\n        return n + 1\n    return 0\n",
    "test_shop.py": "import unittest\nimport shop\n\n\nclass T(unittest.TestCase):\n"
    "    def test_few(self):\n        assert shop.price(1) == 10\n\n"
    "    def test_many(self):\n        self.assertEqual(shop.price(6), 54)\n",
}


def replacing(path, old, new):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


FIX = replacing("rules.py", "        return n + 1", "        return n")


def run(model, *paths, check=UNITTEST, **options):
    """The result, and the prompts in turn."""
    options = {"store": False, "seed": 0, "width": 1, "steps": 1, "proposers": ["edit"]} | options
    result = improve(paths, check=check, model=model, **options)
    return result, [request.messages[-1]["content"] for request in model.requests]


def first_suspect(prompt):
    return prompt.partition("The likeliest places")[2].split("```")[1]


@pytest.mark.parametrize("check", [UNITTEST, "python -m pytest -q"])
def test_the_function_that_only_failing_tests_run_comes_first(project, check):
    project(SHOP)
    result, (prompt, *_) = run(ScriptedModel([FIX]), check=check, goal="Give the rebate that was promised")
    assert result.status == "solved"
    assert "def rebate(" in first_suspect(prompt) and "`return n + 1`" in prompt
    assert "self.assertEqual(shop.price(6), 54)  # <- it fails here" in prompt and "53 != 54" in prompt
    assert "was promised. It must pass" in prompt


def test_a_prompt_fits_a_short_context_and_moves_on_from_places_that_were_tried(project):
    long = "".join(f"def step_{n}(x):\n" + "    x = x + 0\n" * 25 + "    return x\n\n\n" for n in range(8))
    calls = "def run(x):\n" + "".join(f"    x = step_{n}(x)\n" for n in range(8)) + "    return x\n"
    project({"m.py": long + calls, "check.py": "import m\nassert m.run(1) == 2\n"})
    model = ScriptedModel(["I do not know."])
    model.context = 2400
    _, prompts = run(model, check="python check.py", steps=3, width=3)
    assert max(map(len, prompts)) <= 3600 and max(request.max_tokens for request in model.requests) <= 800
    shown = [set(re.findall(r"(?m)^def (step_\d)\(x\):\n", prompt)) for prompt in prompts]
    assert shown[0] and shown[1] - shown[0]


def test_after_a_step_forward_the_ranking_follows_the_failures_that_remain(project):
    late = "    def test_one(self):\n        assert rules.filler_600(0) == 0\n"
    project(SHOP | {"test_shop.py": "import rules\n" + SHOP["test_shop.py"] + late})
    second = replacing("rules.py", "    return x + 600", "    return x")
    result, prompts = run(ScriptedModel(lambda prompt, seed: FIX if "test_many" in prompt else second), steps=12)
    assert result.status == "solved" and "def filler_600(" in first_suspect(prompts[-1])
    assert "It helped: from 2 failures to 1." in prompts[-1]


def test_a_traced_run_resumes(project):
    project(SHOP)
    first, _ = run(ScriptedModel(["I do not know."]), store=None, steps=2, budget_requests=1)
    again = resume(first.run, model=ScriptedModel([FIX]), budget_requests=2)
    assert (again.status, again.paid.requests) == ("solved", 1)


USING = "\n\ndef test_other():\n    pass\n\n\ndef test_it():\n    n = 4\n    assert to_roman(n) == 'IV'\n"
USING_JS = (
    "import test from 'node:test';\nimport {toRoman} from './roman.mjs';\ntest('it', () => toRoman(4) === 'IV');\n"
)


@pytest.mark.parametrize(
    ("name", "text", "check"),
    [
        ("test_m.py", f"from pkg.roman import (\n    to_roman,\n){USING}", UNITTEST),
        ("test_m.py", f"from pkg import to_roman{USING}", UNITTEST),
        ("m.test.mjs", USING_JS, "node --test"),
    ],
    ids=["module", "name", "node"],
)
def test_the_tests_that_use_something_missing_are_shown_though_only_an_import_fails(project, name, text, check):
    project({"pkg/__init__.py": "X = 1\n", name: text})
    _, (prompt, *_) = run(ScriptedModel(["I do not know."]), check=check)
    assert "== 'IV'" in prompt and "test_other" not in prompt


def test_a_file_that_is_left_out_for_its_secret_is_named(project, caplog):
    project({"a.py": "A = 1\n", "keys.py": "KEY = 'sk-Zq8vLm27Xr5TnB4w9Kd3'\n"})
    run(ScriptedModel(["I do not know."]), check="false")
    assert "keys.py, line 1, holds" in caplog.text and "Zq8v" not in caplog.text


def test_a_capable_model_is_answered_but_never_with_a_secret_or_the_holdout(project):
    secret, hidden = "sk-Zq8vLm27Xr5TnB4w9Kd3", "def test_hidden():\n    assert 'a held-out case'\n"
    project(SHOP | {".env": f"API_KEY={secret}\n", "keys.py": f"KEY = '{secret}'\n", "test_hidden.py": hidden})
    asking = ["READ filler_321\nFIND x + 654", "READ .env\nREAD keys.py\nFIND Zq8v\nREAD test_hidden.py", "FIND held-"]
    result, prompts = run(ScriptedModel([*asking, FIX]), holdout="python test_hidden.py")
    assert result.status == "solved" and len(result.tree.nodes) == 2
    assert result.best.calls == [0, 1, 2, 3]
    assert "return x + 321" in prompts[1] and re.search(r"rules.py:\d+: return x \+ 654", prompts[1])
    assert prompts[2].count("Nothing that you may see.") == 4
    assert not any(secret in prompt or "held-out case" in prompt for prompt in prompts)


@pytest.mark.parametrize(
    ("reply", "asked"),
    [
        ("I need more.\nREAD a.py:1-9\n- `FIND: two words`", [("READ", "a.py:1-9"), ("FIND", "two words")]),
        ("```\nREAD a.py\n```", [("READ", "a.py")]),
        (replacing("a.bas", "READ x", "READ y"), []),
        ("a.bas\n```\nREAD x\nPRINT x\n```", []),
    ],
)
def test_an_edit_is_not_taken_for_a_question(reply, asked):
    assert lookups(reply) == asked


NODE = {
    "lib.js": "".join(f"function filler{n}(x) {{\n  return x + {n};\n}}\n" for n in range(700))
    + "function inner(x) {\n  return x + 2;\n}\n"
    + "const table = { a: (x) => x, b: inner };\nexports.pick = (key, x) => table[key](x);\n",
    "a.test.js": "require('node:test')('a', () => require('assert').equal(require('./lib').pick('a', 3), 3));\n",
    "b.test.js": "const test = require('node:test');\ntest('twice', () => {\n"
    "  require('assert').equal(require('./lib').pick('b', 3), 6);\n});\n",
}
GO = {
    "go.mod": "module example.org/m\n\ngo 1.20\n",
    "m.go": "package m\n\n"
    + "".join(f"func filler{n}(x int) int {{\n\treturn x + {n}\n}}\n\n" for n in range(600))
    + "func inner(x int) int {\n\treturn x + 2\n}\n\nvar table = []func(int) int{filler0, inner}\n\n"
    "func Pick(key, x int) int {\n\treturn table[key](x)\n}\n",
    "m_test.go": 'package m\n\nimport "testing"\n\nfunc TestA(t *testing.T) {\n\tPick(0, 3)\n}\n\n'
    "func TestB(t *testing.T) {\n\tif Pick(1, 3) != 6 {\n\t\tt.Fail()\n\t}\n}\n",
}


@pytest.mark.parametrize(
    ("files", "check", "test"), [(NODE, "node --test", "test('twice'"), (GO, "go test ./...", "func TestB(")]
)
def test_node_and_go_tell_which_lines_ran(project, files, check, test):
    if not shutil.which(check.split()[0]):
        pytest.skip(f"{check} is not installed")
    project(files)
    _, (prompt, *_) = run(ScriptedModel(["I do not know."]), check=check, check_seconds=300)
    assert "inner(x" in first_suspect(prompt) and test in prompt.partition("The likeliest places")[0]


@pytest.mark.parametrize("clue", ["the_tax_rate is wrong", "test_sales_tax failed", "trace"])
def test_without_coverage_the_traceback_and_the_words_still_rank(clue):
    lines = [line for n in range(50) for line in (f"fn other_{n}(x: i32) -> i32 {{", "    x", "}")]
    lines += ["fn the_tax_rate(x: i32) -> i32 {", "    x", "}", "#[test]", "fn sales_tax() {", "}"]
    sources = {"src/lib.rs": tuple(lines)} | {f"src/m{n}.rs": ("fn f() {}",) for n in range(100)}
    traces = [[("src/lib.rs", 151)]] if clue == "trace" else []
    suspects = Ranker().rank(sources, Clues({}, traces, clue))
    assert suspects[0].part.name == "the_tax_rate" and math.isclose(sum(each.weight for each in suspects), 1)


def test_coverage_follows_its_lines_through_any_edit():
    chance = random.Random(0)
    old = tuple(f"line {n}" for n in range(30))
    for _ in range(50):
        at = chance.choice([*range(8), *range(12, 30)])
        new = (*old[:at], *["new"] * chance.randrange(4), *old[at + chance.randrange(2) :])
        report = Report("", [Failure("t", ran={"m.py": [10]})], [("m.py", 10, 3)])
        assert report.carried({"m.py": old}, {"m.py": new}, "").ochiai() == {("m.py", new.index("line 10")): 0.5}


SOURCES = {
    "src/app/text.py": ("class Box:", "    def size(self):", "        return 1"),
    "src/app/other.py": ("def f():", "    return helper()"),
    "lib/text.js": ("exports.f = () => 1;",),
    "pkg/text.go": ("package pkg", "type Crate struct{}"),
    "src/lib.rs": ("pub fn f() {}",),
}


@pytest.mark.parametrize(
    ("output", "test", "expected"),
    [
        ("ImportError: cannot import name 'slug' from 'app.text'", "t.py", Missing("src/app/text.py", "slug")),
        ("'Box' object has no attribute 'area'", "t.py", Missing("src/app/text.py", "area", "Box")),
        ("'NoneType' object has no attribute 'area'", "t.py", None),
        ("'Box' object has no attribute 'size'", "t.py", None),
        ("NameError: name 'helper' is not defined", "t.py", Missing("src/app/other.py", "helper", certain=False)),
        ("ModuleNotFoundError: No module named 'app.slug'", "t.py", Missing("src/app/slug.py")),
        ("Cannot find module '../lib/slug'\nRequire stack:\n- test/a.js", "test/a.js", Missing("lib/slug.js")),
        ("TypeError: (0 , _text.slug) is not a function", "test/text.test.js", Missing("lib/text.js", "slug")),
        ("./a_test.go:5:2: undefined: Slug", "pkg/a_test.go", Missing("pkg/text.go", "Slug")),
        ("c.Area undefined (type Crate has no field or method Area)", "", Missing("pkg/text.go", "Area", "Crate")),
        ("cannot find function `slug` in crate `m`", "tests/a.rs", Missing("src/lib.rs", "slug")),
    ],
)
def test_what_is_missing_is_given_its_place(output, test, expected):
    assert missing(output, [(test, 0)], "", SOURCES) == expected


class Small(ScriptedModel):
    """It would copy any code but `wrong`, in place of which it goes on with `rival` and then `rest`."""

    capabilities = EMBEDDED | {"tokens"}

    def __init__(self, wrong="", rival="", rest=""):
        super().__init__([""])
        self.wrong, self.rival, self.rest = wrong, rival, rest

    async def complete(self, request):
        self.requests.append(request)
        text = request.given or (self.rest if request.prefill.endswith(self.rival) else "")
        rivals = {self.wrong: (Token(0, self.rival, -1.0),)}
        tokens = [Token(0, word, -0.1, rivals=rivals.get(word, ())) for word in re.findall(r" ?\S+|\s", text)]
        stop = min((text.find(each) for each in request.stop if each in text and not request.given), default=None)
        return Reply((Sample(text[:stop], tokens=tuple(tokens)),) * len(request.seeds), 1, 1)


def test_lines_knows_the_failure_and_stops_where_the_model_rejoins_the_old_code(project):
    project(SHOP)
    guard = " n == 6:\n            return 0 + n  \n        # A remark.\n        return n + 1\n    never written"
    model = Small(" return", " if", guard.replace("n == 6", "n % 2 == 0"))
    result, prompts = run(model, proposers=["lines"])
    assert "+        if n % 2 == 0:\n+            return 0 + n\n         return n + 1\n" in result.tree.nodes[-1].answer
    assert len(set(prompts)) == 1 and "53 != 54" in prompts[0] and len(prompts[0]) < 1200


def test_a_small_model_replaces_single_lines_in_proportion_to_suspicion(project):
    project(SHOP)
    numbers = itertools.count(2)
    model = ScriptedModel(lambda prompt, seed: f"```python\nreturn {next(numbers)}\n```" if seed % 4 == 0 else "")
    model.capabilities = {"small"}
    _, prompts = run(model, steps=4, depth=1)
    places = [re.search(r"this one in `(\w+)`", prompt)[1] for prompt in prompts]
    assert places[0] == "rebate" and "price" in places and not any("filler" in place for place in places)


@pytest.mark.parametrize(("added", "is_asked_again"), [(1, False), (2, True)])
def test_a_small_model_that_copies_a_function_is_not_asked_for_it_again(project, added, is_asked_again):
    project(SHOP)
    model = Small(rest=f"(n):\n    if n > 5:\n        return n + {added}\n    return 0\n")
    run(model, proposers=["rewrite"], steps=3, depth=1)
    asked = [request for request in model.requests if request.prefill.endswith("def rebate")]
    assert asked and (len(asked) > 1) == is_asked_again


def test_a_small_model_sees_no_faint_suspect(project):
    project(SHOP | {"test_shop.py": SHOP["test_shop.py"].replace("shop.price(6), 54", "shop.rules.rebate(6), 6")})
    _, (prompt, *_) = run(Small(), proposers=["rewrite"])
    assert re.findall(r"(?m)^def (\w+)", prompt) == ["rebate"]


def test_a_small_model_sees_a_failing_test_that_ran_the_suspect(project):
    calls = {"a": "scale(2) == 21", "b": "rebate(6) == 6", "c": "rebate(7) == 7"}
    tests = "".join(f"def test_{name}():\n    assert rules.{call}\n\n\n" for name, call in calls.items())
    project(SHOP | {"test_shop.py": f"import rules\n\n\n{tests}"})
    _, (prompt, *_) = run(Small(), check="python -m pytest -q", proposers=["rewrite"])
    assert re.findall(r"(?m)^def (\w+)", prompt)[:2] == ["test_b", "rebate"]


def test_a_small_model_is_asked_for_a_missing_function_in_its_file(project):
    project(SHOP | {"test_shop.py": "from shop import tax\nassert tax(3) == 6\n"})
    model = Small(rest="def tax(n):\n    return 2 * n\n")
    result, prompts = run(model, check="python test_shop.py", proposers=["lines", "edit"], steps=2)
    assert result.status == "solved" and "+++ b/shop.py" in result.answer
    assert result.confidence == 0.4 and "often suits only the tests" in result.reason
    assert prompts[0].endswith("`tax` is missing. Add it to shop.py.")
