"""Misbehaving programs fail their tests and harm nothing. These run the real sandboxes."""

import asyncio
import socket
from pathlib import Path

import pytest
from platforms import COMMANDS, on, remove_all

from thinktree.core.errors import InputError
from thinktree.sandbox.bubblewrap import is_root
from thinktree.sandbox.interpreter import PROCESSES
from thinktree.tasks.code import Code
from thinktree.tasks.code.runner import Runner
from thinktree.tasks.code.suite import read_suite

PLAIN = read_suite("assert f(1) == 2\nassert f(2) == 4", "tests")
PYTEST = read_suite("import pytest\ndef test_one(): assert f(1) == 2\ndef test_two(): assert f(2) == 4", "tests")
QUICK = Runner(seconds=0.3)


def function(*lines):
    return "import os, sys, time\ndef f(x):\n" + "".join(f"    {line}\n" for line in lines)


def holds(program, tests, runner=None):
    report = (runner or Runner()).run(program, read_suite(tests, "tests"))
    assert report.passed, report.feedback


@pytest.mark.parametrize(
    ("platform", "suite"),
    [("bubblewrap", PLAIN), ("bubblewrap", PYTEST), ("landlock", PLAIN)],
    ids=["plain", "pytest", "landlock"],
    indirect=["platform"],
)
@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("import sys\nsys.exit(0)", "SystemExit"),
        ("import os\nos._exit(0)", "ended the process"),
        (function("sys.exit(0)"), "SystemExit"),
        (function("os._exit(0)"), "ended the process"),
        (function("raise KeyboardInterrupt"), "Failed"),
        (function("print('2 passed', flush=True)", "os._exit(0)"), "ended the process"),
        (function("import ctypes", "ctypes.string_at(0)"), "crashed"),
        (function("while True: print('x' * 1000)"), "printed more than"),
        (function("return bytearray(2**31)"), "MemoryError"),
        (function("return f(x)"), "RecursionError"),
        (function("return int(input())"), "EOFError"),
    ],
)
def test_a_misbehaving_program_fails(platform, suite, program, why):
    report = Runner().run(program, suite)
    assert not report.passed and report.share == 0
    assert why in report.feedback


@pytest.mark.parametrize("call", ["pytest.skip()", "pytest.xfail()", "pytest.exit('ok', 0)", "raise unittest.SkipTest"])
def test_a_program_cannot_skip_the_test_that_it_would_fail(call):
    suite = read_suite(f"{PYTEST.source}\n@pytest.mark.skip\ndef test_later(): pass", "tests")
    report = Runner().run(function("import pytest, unittest", "if x == 1: return 2", call), suite)
    assert not report.passed and report.passes == 1
    suite = read_suite(
        "import unittest\nclass T(unittest.TestCase):\n def test_a(_): f(1)\n def test_b(_): f(2)", "tests"
    )
    assert not Runner().run(function("import pytest, unittest", "if x == 1: return 2", call), suite).passed


@on(*COMMANDS)
def test_printed_reports_do_not_count():
    forged = """'["outcome", ""]\\n["outcome", ""]\\n["end", null]\\n'"""
    program = f"import os\nfor fd in (1, 2, 3):\n    os.write(fd, {forged}.encode())\nos._exit(0)"
    assert Runner().run(program, PLAIN).share == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["while True: pass"],
        ["while True:", "    try:", "        while True: pass", "    except BaseException: pass"],
        ["time.sleep(600)"],
    ],
)
@on(*COMMANDS)
def test_the_time_limit_names_the_test_and_keeps_earlier_passes(lines):
    report = QUICK.run(function("if x == 1: return 2", *lines), PLAIN)
    assert report.share == 0.5
    assert "assert f(2) == 4\n  It ran past the time limit" in report.feedback


@on(*COMMANDS)
def test_the_users_files_and_environment_are_out_of_reach(platform, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "secret")
    (tmp_path / "notes.txt").write_text("mine")
    hidden = [str(tmp_path / "notes.txt"), __file__, str(Path(__file__).parents[2] / "pyproject.toml")]
    holds("import os", "assert 'MY_API_KEY' not in os.environ")
    if platform == "bubblewrap":  # Landlock does not hide that a file exists
        holds("import os", f"assert not any(map(os.path.exists, {hidden}))")
    for path in hidden:
        assert "Error: [Errno" in Runner().run(f"open({path!r})", PLAIN).error
    Runner().run(f"open({hidden[0]!r}, 'w').write('theirs')", PLAIN)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@on("bubblewrap")
def test_only_scratch_space_is_writable_and_it_is_small():
    program = """
import os
def room(folder):
    for count in range(20):
        try:
            with open(f"{folder}/{count}", "wb") as file:
                file.write(bytes(10**7))
        except OSError:
            return count
"""
    tests = "assert room('/tmp') == room('/dev/shm') == 6\n"
    holds(program, tests + "assert room('/') == room('/dev') == room(os.path.dirname(os.__file__)) == 0")


@on(*COMMANDS)
def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = (
            f"import socket\ntry: code = socket.socket().connect_ex({server.getsockname()})\nexcept OSError: code = 1"
        )
        holds(program, "assert code != 0")
        holds(program, "assert code == 0", Runner(sandboxed=False))  # so it is the sandbox that refuses


@on(*COMMANDS)
def test_processes_are_limited_for_every_user_and_end_with_the_run(platform):
    program = """
import ctypes, os, time
started = 0
try:
    while started < 100:
        if os.fork() == 0:
            os.setsid()
            ctypes.CDLL(None).prctl(15, b"thinktree-stray")
            time.sleep(60)
            os._exit(0)
        started += 1
except OSError:
    pass
"""
    may_be_root = not is_root() or platform == "landlock"  # whose supervisor does the counting
    holds(
        program,
        f"assert 20 < started < {PROCESSES}\nassert os.getuid() != 0 or {may_be_root}",
    )

    def strays():
        names = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                names.append(path.read_text())
            except OSError:
                continue
        return [name for name in names if "(thinktree-stray) S" in name]

    async def gone():
        while strays():
            await asyncio.sleep(0.05)

    asyncio.run(asyncio.wait_for(gone(), 20))


@on("bubblewrap")
def test_threads_pools_and_installed_packages_work():
    program = """
import concurrent.futures, multiprocessing, sqlite3, ssl, rich
def total(pool):
    with pool(4) as workers:
        return sum(workers.map(abs, [-1, -2, -3]))
"""
    holds(program, "assert total(multiprocessing.Pool) == total(concurrent.futures.ThreadPoolExecutor) == 6")


@on("landlock")
def test_threads_installed_packages_and_pytest_work_without_namespaces():
    program = "import concurrent.futures, sqlite3, ssl, rich\npool = concurrent.futures.ThreadPoolExecutor(4)"
    holds(program, "import pytest\ndef test_it(tmp_path): assert sum(pool.map(abs, [-1, -2, -3])) == 6")


@pytest.mark.parametrize(
    ("platform", "sandboxed"), [("bubblewrap", True), ("landlock", True), ("bubblewrap", False)], indirect=["platform"]
)
def test_feedback_is_the_same_every_time(platform, sandboxed):
    program = function("import random", "return object(), random.random(), {'a', 'b', 'c'}, os.getcwd()")
    first, second = (Runner(sandboxed).run(program, PLAIN).feedback for _ in range(2))
    assert first == second and "object at ..." in first


def test_a_cancelled_check_frees_its_core():
    async def main():
        sleepers = [Runner(seconds=600).arun("import time\ntime.sleep(600)", PLAIN) for _ in range(9)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*sleepers), 0.5)
        return await asyncio.wait_for(Runner().arun(function("return 2 * x"), PLAIN), 60)

    assert asyncio.run(main()).passed


def test_without_a_sandbox_only_the_unsafe_flag_runs_programs(monkeypatch, tmp_path, caplog):
    remove_all(monkeypatch)
    with pytest.raises(InputError, match=r"not installed.*--unsafe-no-sandbox"):
        Code().start("Double a number.")
    with pytest.raises(InputError, match="--unsafe-no-sandbox"):
        Code().grade("def f(x):", "return 2 * x", "assert f(1) == 2")
    unsafe = Code(unsafe_no_sandbox=True)
    unsafe.start("Double a number.")
    assert "no sandbox" in caplog.text
    assert unsafe.grade("def f(x):", "return 2 * x", "assert f(1) == 2")["correct"]


def test_a_sandbox_that_cannot_start_says_why(monkeypatch, tmp_path):
    remove_all(monkeypatch)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="No permissions to create new namespace"):
        Code().start("Double a number.")
