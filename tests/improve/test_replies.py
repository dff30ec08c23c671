"""A reply is applied as its writer meant, or refused with a reason that the model is told."""

import json
import random
from pathlib import Path

import pytest
from support.fake_server import FakeServer

from thinktree import Illegal, ScriptedModel, improve
from thinktree.core.text import without_thinking
from thinktree.improving.edits.replies import edited, ends_inside_a_block
from thinktree.improving.source import languages

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases/edits.jsonl").read_text().splitlines()]


def apply(files, reply):
    version = {path: tuple(text.splitlines()) for path, text in files.items()}
    return {path: "\n".join(lines) + "\n" for path, lines in edited(version, reply).items()}


def block(code, label=""):
    return f"{label}\n```\n{code.rstrip()}\n```\n"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_each_collected_reply(case):
    try:
        found = apply(case["files"], without_thinking(case["reply"]))
    except Illegal:
        assert case["expected"] is None or case.get("or_refused")
    else:
        assert case["expected"] is not None and found == case["files"] | case["expected"]


# By file: what stands above the functions, one function, and what stands below.
LANGUAGES = {
    "a.py": ("import os\n\n\n", "def NAME(x):\n    return x + N\n", "\nprint(os.name)\n"),
    "b.py": ("class A(B):\n    size = 1\n\n", "    @cached\n    def NAME(self):\n        return N\n", ""),
    "a.js": (
        "const os = require('os');\n\n",
        "function NAME(x) {\n  return x + N;\n}\n",
        "\nmodule.exports = { f0 };\n",
    ),
    "b.js": ("export class A {\n", "  async NAME(x) {\n    return x + N;\n  }\n", "}\n"),
    "c.js": ("module.exports = {\n", "  NAME(x) {\n    return x + N;\n  },\n", "};\n"),
    "d.js": ("(function () {\n", "  function NAME(x) {\n    return x + N;\n  }\n", "})();\n"),
    "a.ts": ("import { y } from './y';\n\n", "export const NAME = (x: number) => {\n  return y + N;\n};\n", ""),
    "b.ts": ("class A {\n", "  @log()\n  private NAME(x: number): number {\n    return N;\n  }\n", "}\n"),
    "a.tsx": ("", "export function NAME() {\n  return <b>{N}</b>;\n}\n", ""),
    "a.go": ('package a\n\nimport "fmt"\n\n', "func (b *Box) NAME() string {\n\treturn fmt.Sprint(N)\n}\n", ""),
    "a.rs": ("struct A;\n\nimpl A {\n", "    #[inline]\n    pub fn NAME(&self) -> i32 {\n        N\n    }\n", "}\n"),
    "A.java": ("package a;\n\nclass A {\n", "  @Override\n  public int NAME(int x) {\n    return N;\n  }\n", "}\n"),
    "a.c": ("#include <stdio.h>\n\n", "static int *NAME(int *x) {\n  return x + N;\n}\n", ""),
    "a.h": ("#ifndef A\n#define A\n", "inline int NAME(int x) {\n  return x + N;\n}\n", "#endif\n"),
    "a.cpp": ("namespace n {\n", "template <class T>\nint A<T>::NAME() const {\n  return N;\n}\n", "}\n"),
    "a.rb": ("module M\n", "  def NAME(x)\n    x + N\n  end\n", "end\n"),
    "A.cs": ("using System;\n\nclass A {\n", "  public int NAME(int x) {\n    return N;\n  }\n", "}\n"),
    "a.php": ("<?php\nclass A {\n", "  public function NAME($x) {\n    return N;\n  }\n", "}\n"),
}
ELISIONS = ["...", "C ...", "C ... existing code ...", "C rest unchanged", "C other methods stay the same", "C ⋮"]


def function(path, index, number):
    return LANGUAGES[path][1].replace("NAME", f"f{index}").replace("N", str(number))


def source(path, parts):
    return LANGUAGES[path][0] + "\n".join(parts) + LANGUAGES[path][2]


@pytest.mark.parametrize("path", LANGUAGES)
def test_functions_are_listed_with_their_lines(path):
    lines = tuple(source(path, [function(path, at, 7) for at in range(3)]).splitlines())
    found = languages.functions(path, lines)
    assert [each.name.rpartition(".")[2] for each in found] == ["f0", "f1", "f2"]
    assert lines[found[1].start : found[1].end] == tuple(function(path, 1, 7).splitlines())


@pytest.mark.parametrize("path", LANGUAGES)
def test_what_a_reply_does_not_mention_is_never_lost(path):
    rng = random.Random(path)
    for _ in range(25):
        count = rng.randint(2, 6)
        changed = rng.sample(range(count), rng.randint(1, count))
        old = [function(path, at, 7) for at in range(count)]
        new = [function(path, at, 8 if at in changed else 7) for at in range(count)]
        shown = [new[at] for at in range(count) if at in changed or rng.random() < 0.3]
        if rng.random() < 0.5:
            margin = old[0].removesuffix(old[0].lstrip())
            elision = rng.choice(ELISIONS).replace("C", "#" if path.endswith(("py", "rb")) else "//")
            shown.insert(rng.randint(0, len(shown)), f"{margin}{elision}\n")
        code = source(path, shown) if rng.random() < 0.5 and path != "d.js" else "\n".join(shown)
        reply = block(code, rng.choice(["", path, f"Here is the whole file, {path}:"]))
        assert apply({path: source(path, old)}, reply) == {path: source(path, new)}, reply


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_change_that_breaks_the_syntax_is_refused(path):
    with pytest.raises(Illegal, match="syntax error"):
        apply({path: source(path, [function(path, 0, 7)])}, "<<<<<<< SEARCH\n7\n=======\n(7\n>>>>>>> REPLACE")


PY = "import math\n\n\ndef area(r):\n    return math.pi * r\n\n\ndef ring(a, b):\n    check(a)\n    return b - a\n"
AREA = "def area(r):\n    return math.pi * r * r\n"
JS = "/** Fee. */\nexport function fee(kg) {\n  return kg + 3;\n}\n\nfunction tag(s) {\n  log(s);\n  return s;\n}\n"
FEE = "function fee(kg) {\n  return kg * 3;\n}\n"
JAVA = "class A {\n  int f(int x) {\n    return 1;\n  }\n\n  int f(String x) {\n    return 2;\n  }\n}\n"
TWO = "class A:\n    def n(self):\n        return 1\n\n\nclass B:\n    def n(self):\n        return 1\n"
PROPERTY = (
    "class A:\n    @property\n    def n(self):\n        return 1\n\n    @n.setter\n    def n(self, v):\n        k(2)\n"
)
INI = "[pool]\nsize = 4\nidle = 30\n\n[log]\nlevel = info\nkeep = 7\n"
YAML = "web:\n  port: 80\n  workers: 1\ndb:\n  port: 5\n  host: store\n"
DOC = "# Kiln\n\nIt fires clay.\n\n## Use\n\nSet the heat to 800.\n\n## Care\n\nMind the lid.\nSweep it.\n"
KOTLIN = "fun a(): Int {\n    return 1\n}\n\nfun b(): Int {\n    return 2\n}\n\nfun c(): Int {\n    return 3\n}\n"
GO = 'package a\n\nimport "fmt"\n\nfunc A() {\n\tfmt.Println(1)\n}\n'
MAIN = '\n\nif __name__ == "__main__":\n    print(area(input()))\n'
SQUARE = ("* r\n", "* r * r\n")


@pytest.mark.parametrize(
    ("path", "text", "reply", "change"),
    [
        ("g.py", PY, block(AREA + "\ndef ring(a, b):\n    ...  # unchanged"), SQUARE),
        ("g.py", PY, block(AREA + "\ndef ring(a, b): ..."), SQUARE),
        ("g.py", PY, block(AREA + "\ndef ring(a, b):\n    pass  # as before"), SQUARE),
        ("g.py", PY, block(AREA + "\ndef ring(a, b):\n    # wie gehabt"), SQUARE),
        ("g.py", PY, block(AREA + "\nx = area(2)\nprint(x)\n\ndef test_it():\n    assert area(0) == 0"), SQUARE),
        ("g.py", PY, block(AREA) + block("from g import area\nprint(area(1))"), SQUARE),
        ("g.py", PY, block(AREA) + block("def test_it():\n    assert area(1)", "tests/test_g.py"), SQUARE),
        ("g.py", PY, block(AREA, "After:") + block("def area(r):\n    return 3 * r", "Before:"), SQUARE),
        ("g.py", PY, block("return math.pi * r", "Change") + block("return math.pi * r * r", "to"), SQUARE),
        ("g.py", PY, block("    return math.pi * r * r"), SQUARE),
        ("g.py", PY, block(AREA, "This makes test_g.py pass, with math.pi:"), SQUARE),
        ("g.py", PY, "Part of g.py:\n```python\nimport math\n\n\n" + AREA, SQUARE),
        (
            "g.py",
            PY,
            block(PY.replace("return b - a", "# The other checks are the same.\n    return b - a")),
            ("return b", "# The other checks are the same.\n    return b"),
        ),
        (
            "g.py",
            PY,
            block(PY.partition("\n\ndef ring")[0], "I removed the unused `ring`."),
            (PY[PY.index("\n\ndef ring") :], ""),
        ),
        (
            "g.py",
            PY,
            "<<<<<<< SEARCH\n" + PY[PY.index("def ring") :] + "=======\n>>>>>>> REPLACE",
            (PY[PY.index("def ring") :], ""),
        ),
        ("g.py", "import os\n" + PY, block(PY), ("import os\n", "")),
        ("g.py", PY.replace("(r):", "(r)"), block(PY), ("(r)\n", "(r):\n")),
        ("g.py", PY.replace("(r):", "(r)"), block("def area(r):\n    return math.pi * r"), ("(r)\n", "(r):\n")),
        ("g.py", "A = 0\nB = 0\nC = 0\n", block("B = 1"), ("B = 0", "B = 1")),
        ("g.py", "@cache\n" + AREA + "\n\nX = 1\n", block(AREA.replace("* r *", "/")), ("* r *", "/")),
        ("g.py", PROPERTY, block("@n.setter\ndef n(self, v):\n    k(3)"), ("2", "3")),
        ("g.py", TWO, block("class B:\n    def n(self):\n        return 2"), (TWO, TWO[:-2] + "2\n")),
        ("g.py", PY + MAIN, block(AREA + MAIN.replace("input()", "2")), SQUARE),
        (
            "g.py",
            PY + MAIN,
            block(PY + MAIN.replace("print(area(input()))", "serve(8)")),
            ("print(area(input()))", "serve(8)"),
        ),
        (
            "A.java",
            JAVA,
            block("int f(long y) {\n  return 3;\n}"),
            ("  }\n}", "  }\n\n  int f(long y) {\n    return 3;\n  }\n}"),
        ),
        ("a.json", '{\n  "a": 1,\n  "b": 2,\n  "c": 3\n}\n', block('{\n  "b": 5\n}'), ("2", "5")),
        ("p.txt", "Hi.\n", block("# Other rules\nAnswer: ..."), ("Hi.", "# Other rules\nAnswer: ...")),
        ("p.txt", "Hi.\n", block("Be brief.") + block("python eval.py", "Then run:"), ("Hi.", "Be brief.")),
        (
            "g.py",
            PY + "xs = load()\nfor x in xs:\n    area(x)\n",
            block(PY + "xs = load()\nsave(sorted(xs), 'a', 1)"),
            ("for x in xs:\n    area(x)", "save(sorted(xs), 'a', 1)"),
        ),
        ("p.txt", "one\ntwo\n", block("two\nsix"), ("one\ntwo", "two\nsix")),
        ("p.txt", "a\nb\nc\nd\n", block("b\nc", "p.txt:"), ("a\nb\nc\nd", "b\nc")),
        ("s.js", JS, block(FEE), ("+ 3", "* 3")),
        ("s.js", JS, block(FEE + "function tag(s) { ... }\nconsole.log(fee(1));"), ("+ 3", "* 3")),
        ("s.js", JS, block(FEE + "function tag(s) { /* ... */ }"), ("+ 3", "* 3")),
        ("A.java", JAVA, block("int f(String x) {\n  return 3;\n}"), ("2", "3")),
        (
            "a.go",
            GO,
            block("package a\n\nfunc A() {\n\tprintln(1)\n}"),
            (GO, "package a\n\nfunc A() {\n\tprintln(1)\n}\n"),
        ),
        ("a.kt", KOTLIN, block("fun a(): Int {\n    return 5\n}"), ("1", "5")),
        ("a.kt", KOTLIN, block("fun b(): Int {\n    return 5\n}"), ("2", "5")),
        ("a.ini", INI, block("size = 8", "a.ini"), ("4", "8")),
        ("a.ini", INI, block("[pool]\nsize = 8\n; ... rest unchanged"), ("4", "8")),
        ("a.ini", INI, block(INI.replace("idle = 30\n", "")), ("idle = 30\n", "")),
        ("a.yaml", YAML, block("db:\n  port: 6"), ("5", "6")),
        ("a.md", DOC, block("## Use\n\nSet the heat to 900."), ("800", "900")),
        ("a.md", DOC, block("# Kiln\n\nIt fires pots.\n\n[... the rest is unchanged ...]"), ("clay", "pots")),
        ("p.txt", DOC, block("Be brief.", "p.txt"), (DOC, "Be brief.\n")),
        ("p.txt", DOC, "p.txt:\n```text\nBe brief.", (DOC, "Be brief.\n")),
        (
            "p.txt",
            DOC,
            block("# Kiln\nMind it.", "Here is a shorter version of the prompt:"),
            (DOC, "# Kiln\nMind it.\n"),
        ),
    ],
)
def test_it_is_applied_as_meant(path, text, reply, change):
    assert apply({path: text}, reply) == {path: text.replace(*change)}


@pytest.mark.parametrize(
    ("path", "text", "reply", "why"),
    [
        (
            "app/text.py",
            PY,
            block("def slug(s):\n    return s", "Now create a new file app/slug.py with this:"),
            "may not",
        ),
        ("app/text.py", PY, block("# app/slug.py\ndef slug(s):\n    return s"), "may not"),
        ("app/text.py", PY, block(AREA, "### app/slug.py\nHere is the code that you asked for:"), "may not"),
        ("app/text.py", PY, block(AREA, "lib/text.py"), "may not"),
        ("app/text.py", PY, block(AREA, "app/text.py") + block("X = 1", "app/texts.py"), "may not"),
        ("g.py", PY, block("def ring(a, b):\n    ...\n    return a - b"), "write them out"),
        ("g.py", PY, block("def ring(a, b, c):\n    ...  # unchanged"), "write them out"),
        ("g.py", PY, block(AREA) + "And:\n```\ndef ring(a, b):\n    check(b)", "not closed"),
        ("g.py", PY, "<<<<<<< SEARCH\nimport math\n=======\nimport cm", "does not end"),
        ("g.py", TWO, block("def n(self):\n    return 2"), "several"),
        ("s.js", JS, block("function tag(s) {\n  /* existing logic */\n  return s + 1;\n}"), "write them out"),
        ("s.js", JS, block("throw new Error();"), "which lines"),
        ("s.js", JS, "@@\n-  log(s);\n-  return s;\n+  // ...\n+  return s + 1;", "write them out"),
        ("s.js", "class A { f() { return 1 } g() {} }\n", block("f() { return 2 }"), "remove|syntax"),
        ("a.ini", INI, "<<<<<<< SEARCH\nidle = 3\n=======\nidle = 9\n>>>>>>> REPLACE", "not in the file"),
        ("a.go", GO + "\nconst (\n\tB = 1\n\tC = 2\n)\n", block("const B = 5"), "remove"),
        ("s.js", JS + "module.exports = { fee, tag };\n", block(FEE + "module.exports = { fee };"), "remove"),
        (
            "s.js",
            f"function make() {{\n{JS.replace('export ', '')}}}\n",
            block(f"function make() {{\n{FEE}}}"),
            "remove",
        ),
        ("a.yaml", YAML, block("port: 6"), "which lines"),
        ("a.md", DOC, block("Wear gloves.", "Add this line to a.md:"), "which lines"),
        ("a.json", '{\n  "a": 1,\n  "b": 2\n}\n', block('{\n  "a": 1\n  "b": 3\n}'), "syntax error"),
    ],
)
def test_it_is_refused_with_a_reason(path, text, reply, why):
    with pytest.raises(Illegal, match=why):
        apply({path: text}, reply)


def test_a_reply_that_is_cut_off_after_a_files_own_fences_ends_inside_its_block():
    version = {"a.md": ("```sh", "x", "```", "More.")}
    assert ends_inside_a_block(version, "a.md:\n````markdown\n```sh\ny\n```\nMo")
    assert not ends_inside_a_block(version, "a.md:\n````markdown\n```sh\ny\n```\nMore.\n````\nThis is bet")


@pytest.mark.parametrize("capabilities", [(), ("small",)])
def test_the_next_prompt_says_why_a_reply_was_refused(project, capabilities):
    project({"g.py": PY})

    def script(prompt, seed):
        return block(AREA, "g.py" if "it edits h.py, which may not change" in prompt else "h.py")

    def check(folder):
        return "r * r" in (folder / "g.py").read_text()

    model = ScriptedModel(script)
    model.capabilities = frozenset({*model.capabilities, *capabilities})
    result = improve("g.py", check=check, model=model, store=False, seed=0, steps=8)
    assert result.status == "solved" and any(node.fate == "illegal" for node in result.tree)


def test_a_method_that_the_prompt_began_goes_back_to_its_own_class(project):
    project({"g.py": TWO})
    model = ScriptedModel(lambda prompt, seed: "        return 2\n")
    model.capabilities = frozenset({*model.capabilities, "small", "continues"})
    result = improve(
        "g.py", check=lambda folder: "2" in (folder / "g.py").read_text(), model=model, store=False, seed=0, steps=2
    )
    assert result.status == "solved"


def test_a_reply_may_quote_marks_of_thinking_after_its_own():
    edit = "<<<<<<< SEARCH\nUse <think>.\n=======\nUse <think> and </think>.\n>>>>>>> REPLACE"
    assert without_thinking(f"<think>\n```\nA draft</think>{edit}") == edit


def test_a_reply_that_the_token_limit_cuts_inside_its_file_never_runs(project):
    project({"a.md": "```\nx\n```\n" + DOC})
    with FakeServer(lambda messages, seed: "a.md:\n````\n```\ny\n```\n" + "Mind the lid.\n" * 5000) as server:
        options = {"model": "openai:fake", "base_url": server.url, "store": False, "steps": 1}
        result = improve("a.md", check=lambda folder: "y\n`" in (folder / "a.md").read_text(), **options)
    assert {node.why for node in result.tree if node.parent} == {"the token limit cut it off"}
