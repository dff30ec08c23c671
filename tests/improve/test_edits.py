"""Reading edits from replies, and writing them as diffs."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinktree import Illegal
from thinktree.improving.edits.replies import edited
from thinktree.improving.measure.counts import counts
from thinktree.improving.source import excerpts, files, python

SHAPES = """import math


def area(r):
    return math.pi * r


class Box:
    def size(self):
        return 1

    def name(self):
        return "box"
"""
FIXED = SHAPES.replace("* r\n", "* r * r\n")
REPLACE = "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE"


def apply(reply, **others):
    version = {path: tuple(text.splitlines()) for path, text in ({"pkg/shapes.py": SHAPES} | others).items()}
    return {path: "\n".join(lines) + "\n" for path, lines in edited(version, reply).items()}


@pytest.mark.parametrize(
    "reply",
    [
        f"```python\n{FIXED}```",
        f"Here it is: ```python\n{FIXED}```\nRun it:\n```sh\npytest -q\n```",
        f"The old line:\n```python\n    return math.pi * r\n```\nThe new file:\n~~~\n# pkg/shapes.py\n{FIXED}~~~",
        "```python\ndef area(r):\n    return math.pi * r * r\n```",
        "```python\ndef area(r):\n    return math.pi * r * r\n\n# ... the rest is unchanged\n```",
        REPLACE.format("    return math.pi * r", "    return math.pi * r * r"),
        "In shapes.py:\n```\n" + REPLACE.format("return math.pi * r", "return math.pi * r * r") + "\n```\nDone.",
        REPLACE.format("pi * r", "pi * r * r").replace("\n", "\r\n"),
        "```diff\n--- a/pkg/shapes.py\n+++ b/pkg/shapes.py\n@@ -40,9 +40,1 @@\n def area(r):\n-    return math.pi * r\n"
        "+    return math.pi * r * r\n```",
        "```diff\n-    return math.pi * r\n+    return math.pi * r * r\n```",
    ],
)
def test_each_form_of_reply_gives_the_same_file(reply):
    assert apply(reply) == {"pkg/shapes.py": FIXED}
    assert apply(reply, **{"notes.txt": "Nothing here.\n"}) == {"pkg/shapes.py": FIXED, "notes.txt": "Nothing here.\n"}


@pytest.mark.parametrize("code", ["def size(self):\n    return 2", "class Box:\n    def size(self):\n        return 2"])
def test_a_method_takes_the_place_of_the_old_one(code):
    assert apply(f"```python\n{code}\n```")["pkg/shapes.py"] == SHAPES.replace("return 1", "return 2")


def test_a_function_brings_its_imports_and_helpers():
    code = "from operator import mul\ndef sq(r):\n    return mul(r, r)\ndef area(r):\n    return math.pi * sq(r)"
    space = {}
    exec(apply(f"```python\n{code}\n```")["pkg/shapes.py"], space)
    assert (round(space["area"](2), 2), space["Box"]().size()) == (12.57, 1)


def test_one_reply_edits_several_files():
    reply = (
        f"First pkg/shapes.py:\n{REPLACE.format('pi * r', 'pi * r * r')}\nThen b.txt\n{REPLACE.format('old', 'new')}"
    )
    assert apply(reply, **{"b.txt": "old\n"}) == {"pkg/shapes.py": FIXED, "b.txt": "new\n"}


def test_a_whole_file_may_hold_fences_but_not_drop_a_function_unsaid():
    assert edited({"a.md": ("```", "x", "```")}, "```\nHi\n```\ny\n```\n```") == {"a.md": ("Hi", "```", "y", "```")}
    old = ("def unused(): pass", "def f(): pass")
    assert edited({"a.py": old}, "```\ndef f(): return\n```") == {"a.py": (old[0], "def f(): return")}


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("It looks right to me.", "no code block"),
        (f"```\n{SHAPES}```", "changes nothing"),
        (REPLACE.format("return 7", "return 8"), "not in the file"),
        ("tests/test_shapes.py:\n```python\ndef test_area():\n    pass\n```", "may not change"),
        ("+++ b/tests/test_shapes.py\n@@ -1 +1 @@\n-assert x\n+pass", "may not change"),
    ],
)
def test_what_cannot_be_applied_says_why(reply, why):
    with pytest.raises(Illegal, match=why):
        apply(reply)


WORDS = st.sampled_from(["", "a", " b", "é", "--- x", "+++ y", "@@", "\\ z", "\t", "\f"])


@settings(max_examples=120, deadline=None)
@given(
    st.lists(st.tuples(WORDS, st.sampled_from(["\n", "\n", "\r\n"])), max_size=12),
    st.lists(WORDS, max_size=12),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.booleans(),
    st.sampled_from(["a.txt", "my dir/é b.txt", 'q"q']),
)
def test_git_and_patch_turn_the_diff_into_the_bytes_that_were_scored(tmp_path_factory, old, new, encoding, ends, name):
    text = "Le café est très chaud.\n" + "".join(line + end for line, end in old)
    source = files.Source.of((text if ends else text + "end").encode(encoding), name)
    diff = files.diff({name: source}, {name: tuple(new)}).encode(errors="surrogateescape")
    for command in (["git", "apply"], ["patch", "-p1", "--binary"]) if diff else ():
        file = (folder := tmp_path_factory.mktemp("apply")) / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(source.data)
        subprocess.run(command, input=diff, cwd=folder, check=True, capture_output=True)
        assert file.read_bytes() == source.encoded(tuple(new))


def test_untouched_lines_keep_their_bytes():
    source = files.Source.of(b"\xef\xbb\xbfone\r\ntwo\nthree\r\nfour", "a.txt")
    assert source.encoded(("1", "two", "three", "four")) == b"\xef\xbb\xbf1\r\ntwo\nthree\r\nfour"


@pytest.mark.parametrize("clue", ['File "big.py", line 902, in <module>', "FAILED test_f300", "Make f300 faster."])
def test_a_large_file_is_shown_by_its_relevant_parts(clue):
    lines = tuple(line for n in range(500) for line in (f"def f{n}(x):", f"    return f{n + 7}(x)", ""))
    shown = "\n".join(lines[at] for span in excerpts.shown({"big.py": lines}, clue, 200)["big.py"] for at in span)
    assert "def f300(" in shown and "def f307(" in shown and len(shown) < 250


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("FAILED t.py::a - 7 failed\n==== 1 failed, 3 passed, 2 skipped in 0.1s ====", (3, 4)),
        ("Ran 8 tests in 0.0s\n\nFAILED (failures=2, errors=1)", (5, 8)),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 passed, 3 total", (2, 3)),
        ("  3 passing (9ms)\n  1 failing", (3, 4)),
        ("test result: ok. 2 passed; 0 failed;\ntest result: FAILED. 1 passed; 1 failed;", (3, 4)),
        ("--- PASS: TestA (0s)\n--- FAIL: TestB (0s)", (1, 2)),
        ("[ERROR] Tests run: 5, Failures: 1, Errors: 1, Skipped: 0", (3, 5)),
        ("8 examples, 2 failures", (6, 8)),
        ("# pass 3\n# fail 1", (3, 4)),
        ("AssertionError", None),
    ],
)
def test_partial_credit_is_read_from_a_runner(output, found):
    assert counts(output) == found


@pytest.mark.parametrize(
    ("head", "line", "worth"),
    [
        ("RATE = 2", "return x * RATE + 1", True),
        ("RATE = 2", "return (x * RATE)  # the same", False),
        ("RATE = 2", "return x *", False),
        ("RATE = 2", "return x * rate", False),
        ("fromTE = 2", "return x * RATE", False),
        ("RATE = 2", "return max(y * RATE for y in x)", True),
        ("import os.path as p, os.path; RATE = 2", "return p, os", True),
        ("from rates import *", "return x * rate", True),
    ],
)
def test_a_line_that_changes_nothing_or_cannot_run_costs_no_run(head, line, worth):
    old = ("RATE = 2", "def f(x):", "    return x * RATE")
    assert python.is_worth_running(old, (head, "def f(x):", f"    {line}")) == worth
