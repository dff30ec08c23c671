"""A program's output, errors and limits."""

import asyncio

import pytest
from platforms import PROGRAMS

from thinktree.sandbox import programs
from thinktree.sandbox.programs import Ran

pytestmark = [pytest.mark.usefixtures("platform"), pytest.mark.parametrize("platform", PROGRAMS, indirect=True)]


def run(source, **options):
    return asyncio.run(programs.run(source, **options))


def test_a_program_reads_its_input_and_all_its_output_comes_back():
    source = "import sys\nprint('noise', file=sys.stderr)\nfor i in range(9999): print(i)\nprint(input(), end='')"
    assert run(source, stdin="é\n") == Ran("".join(f"{i}\n" for i in range(9999)) + "é")


def test_it_runs_as_a_script_does():
    source = """
import collections, dataclasses, decimal, fractions, functools, heapq, itertools, re, statistics, typing
@dataclasses.dataclass
class Point:
    x: "int"
if __name__ == "__main__":
    print(Point(sum(x for x in range(4))))
    exit()
"""
    assert run(source) == Ran("Point(x=6)\n")


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import json\ndef f():\n    {}['a']\nf()", "line 4: f()\nline 3: {}['a']\nKeyError: 'a'"),
        ("x = 1\nif x\n    pass", "line 2: if x\nSyntaxError: expected ':'"),
        ("def f():\n    f()\nf()", "line 2: f()\nRecursionError: maximum recursion depth exceeded"),
        ("assert 0, object()", "line 1: assert 0, object()\nAssertionError: <object object at ...>"),
        ("exit('no way')", "line 1: exit('no way')\nSystemExit: no way"),
        ("x = []\nwhile 1: x += [bytes(10**8)]", "line 2: while 1: x += [bytes(10**8)]\nMemoryError"),
        ("import os\nos._exit(3)", "It ended the process, or crashed."),
    ],
)
def test_an_error_shows_the_programs_own_lines(source, error):
    assert run(source, seconds=20) == Ran("", error)


@pytest.mark.parametrize("line", ["while True: pass", "import time; time.sleep(600)"])
def test_the_time_limit_keeps_what_was_printed(line):
    ran = run(f"print(1)\n{line}", seconds=0.2)
    assert (ran.output, ran.timed_out) == ("1\n", True) and "time limit" in ran.error


def test_a_cached_recursion_may_go_deep():
    source = "import functools, sys\nsys.setrecursionlimit(10**5)\nf = functools.cache(lambda n: n and f(n - 1) + 1)"
    assert run(f"{source}\nprint(f(900))") == Ran("900\n")


def test_output_is_limited():
    ran = run("while True: print('x' * 9999)")
    assert len(ran.output) == programs.OUTPUT_BYTES and "printed more" in ran.error and not ran.timed_out


def test_a_program_repeats_itself():
    source = "import random\nprint(random.random(), set('abcdefgh'), hash('a'))"
    assert run(source) == run(source) != Ran("")
