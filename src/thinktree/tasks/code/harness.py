"""Runs one program against its tests, inside the sandbox. It is sent as text, and imports nothing of thinktree.

The job comes on standard input. Reports leave on a private copy of standard output, each behind the job's secret
token, and a run counts only if it ends with the report "end". So neither printing nor exiting can pass a test.
"""

import ast
import builtins
import contextlib
import functools
import json
import os
import random
import signal
import sys
import traceback
import types
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

PROGRAM, TESTS = "solution.py", "<tests>"
LEFT, RIGHT = "@left", "@right"  # names that no test can use
Namespace = dict[str, Any]


class Harness:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.pid = job, os.getpid()
        self.channel = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.program = types.ModuleType("solution")
        self.lines = {PROGRAM: job["program"].split("\n"), TESTS: job["tests"].split("\n")}
        self.statements = ast.parse(job["tests"]).body

    def report(self, kind: str, value: object = None) -> None:
        if os.getpid() != self.pid:  # a fork of the program has no say
            os._exit(0)
        print(self.job["token"], json.dumps([kind, value]), file=self.channel, flush=True)

    def begin(self, name: str) -> None:
        self.report("begin", name[:300])
        random.seed(0)
        signal.setitimer(signal.ITIMER_PROF, self.job["seconds"])  # processor time; its signal ends the process

    def attempt(self, name: str, action: Callable[[], object]) -> str:
        """What went wrong, if anything."""
        self.begin(name)
        try:
            action()
        except BaseException as error:
            return f"{name}\n{self.explain(error, name)}"
        return ""

    def run(self) -> None:
        self.report("ready")
        if failure := self.attempt("Loading the program", self.load) or self.test():
            self.report("error", failure)
        self.report("end")

    def load(self) -> None:
        Path(PROGRAM).write_text(self.job["program"])
        self.program.__file__ = PROGRAM
        sys.modules["solution"] = self.program
        exec(compile(self.job["program"], PROGRAM, "exec"), vars(self.program))

    def test(self) -> str:
        return Plugin(self).run() if self.job["pytest"] else self.test_plainly()

    def test_plainly(self) -> str:
        namespace = self.furnish(vars(sys.modules.setdefault("tests", types.ModuleType("tests"))))
        checks = set(self.job["checks"])
        for index, statement in enumerate(self.statements):
            name = self.lines[TESTS][statement.lineno - 1]
            failure = self.attempt(name, functools.partial(self.execute, [statement], namespace))
            if index in checks:
                self.report("outcome", failure)
            elif failure:
                return failure
        for name in self.job["functions"]:
            self.report("outcome", self.attempt(name, functools.partial(call, namespace, name)))
        return ""

    def execute(self, statements: list[ast.stmt], namespace: Namespace) -> None:
        """Run tests, with each asserted comparison keeping its two sides for the feedback."""
        module = ast.Module([*(s for s in self.statements[:2] if is_future(s)), *statements], [])
        for node in ast.walk(module):
            if isinstance(node, ast.Assert) and isinstance(test := node.test, ast.Compare) and len(test.ops) == 1:
                test.left = ast.NamedExpr(ast.Name(LEFT, ast.Store()), test.left)
                test.comparators = [ast.NamedExpr(ast.Name(RIGHT, ast.Store()), test.comparators[0])]
        exec(compile(ast.fix_missing_locations(module), TESTS, "exec"), namespace)

    def furnish(self, namespace: Namespace) -> Namespace:
        """Let tests use the program's names with no import, or import them from any module that does not exist."""
        own = {name: value for name, value in vars(self.program).items() if not name.startswith("__")}
        helpers = {"__import__": self.import_, "assert_example": self.assert_example}
        namespace.setdefault("__file__", str(Path("test_program.py").resolve()))
        namespace["__builtins__"] = vars(builtins) | own | helpers
        return namespace

    def import_(self, name: str, scope: Any = None, local: Any = None, wanted: Any = (), level: int = 0) -> Any:
        program, parts = self.program, name.split(".")
        try:
            module = program if level else __import__(name, scope, local, wanted)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            module = program
            for count in range(len(parts)):
                sys.modules.setdefault(".".join(parts[: count + 1]), program)
            vars(program).update({part: program for part in parts[1:] if not hasattr(program, part)})
        for each in wanted or ():
            if module is program and each.islower() and f"{each}." in self.job["tests"]:
                vars(program).setdefault(each, program)  # from package import module
            elif not hasattr(module, each) and hasattr(program, each):
                return program  # the user's file is named like a library
        return module

    def assert_example(self, source: str, want: str) -> None:
        """A docstring's example that shows printed text, an exception or a value that is no literal."""
        import doctest
        import io

        scope, printed = sys._getframe(1).f_globals, io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(f"{source}\n", "<example>", "single"), scope)
        except Exception as error:
            if not want.startswith("Traceback") or type(error).__name__ not in want:
                raise
            return
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if not doctest.OutputChecker().check_output(f"{want}\n", printed.getvalue(), flags):
            raise AssertionError(f"it gave {printed.getvalue().strip()}")

    def explain(self, error: BaseException, name: str) -> str:
        frames = {frame.f_code.co_filename: (frame, line) for frame, line in traceback.walk_tb(error.__traceback__)}
        said, compared = [], False
        if TESTS in frames:
            frame, number = frames[TESTS]
            line, values = self.lines[TESTS][number - 1].strip(), frame.f_locals
            said += [line] * (line != name)
            with contextlib.suppress(SyntaxError):
                nodes = list(ast.walk(ast.parse(line)))
                used = sorted({node.id for node in nodes if isinstance(node, ast.Name)} & set(values))
                data = [each for each in used if not callable(values[each]) and type(values[each]) is not type(os)]
                said += [f"where {each} = {shown(values[each])}" for each in data[:4]]
                test = getattr(nodes[1], "test", None)
                compared = isinstance(test, ast.Compare) and len(test.ops) == 1 and RIGHT in values
            if compared := compared and type(error) is AssertionError and PROGRAM not in frames:
                said.append(f"left side: {shown(values[LEFT])}; right side: {shown(values[RIGHT])}")
        if message := shown(error, str):
            said.append(f"{type(error).__name__}: {message}")
        elif not compared:
            said.append(type(error).__name__)
        if PROGRAM in frames and not isinstance(error, RecursionError | MemoryError):  # those may strike anywhere
            number = frames[PROGRAM][1]
            said.append(f"at line {number} of the program: {''.join(self.lines[PROGRAM][number - 1 : number]).strip()}")
        return "\n".join(f"  {line[:400]}" for line in said).replace(os.environ["HOME"], "/tmp")


class Plugin:
    """Has pytest collect and run the tests, and reports each outcome."""

    def __init__(self, harness: Harness) -> None:
        self.harness, self.failure, self.skipped = harness, "", False

    def run(self) -> str:
        signal.setitimer(signal.ITIMER_PROF, 0)  # pytest's own start is not the program's time
        self.harness.report("ready")
        import pytest

        pytest.hookimpl(hookwrapper=True)(Plugin.pytest_runtest_makereport)
        vars(sys.modules["__main__"])["plugin"] = self
        Path("test_program.py").write_text("__import__('__main__').plugin.fill(globals())")
        options = ["-qqs", "--assert=plain", "--tb=no", "--disable-warnings", "--noconftest", "-c", os.devnull]
        options += ["--rootdir=.", "--confcutdir=.", "-p", "no:cacheprovider"]
        pytest.main([*options, "test_program.py"], plugins=[self])
        return self.failure

    def fill(self, namespace: Namespace) -> None:
        harness = self.harness
        harness.furnish(namespace)
        self.failure = harness.attempt("Loading the tests", lambda: harness.execute(harness.statements, namespace))
        for name, value in list(namespace.items()):  # the program's own tests, which `import *` brings, do not count
            ours = isinstance(value, type | types.FunctionType) and value.__module__ == "solution"
            if name.lower().startswith("test") and (ours or self.failure):
                namespace["__builtins__"][name] = namespace.pop(name)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failure = f"Loading the tests\n  {report.longreprtext.strip()[-400:]}"

    def pytest_collection_finish(self, session: Any) -> None:
        self.harness.report("total", len(session.items))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.name, self.outcome, self.skipped = nodeid.partition("::")[2], "", False
        self.harness.begin(self.name)

    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        raised = call.excinfo  # before pytest turns unittest's exceptions into its own
        yield
        self.error = (raised or call.excinfo) and (raised or call.excinfo).value

    def pytest_runtest_logreport(self, report: Any) -> None:
        frames = traceback.walk_tb(self.error.__traceback__) if self.error else ()
        forced = any(frame.f_code.co_filename == PROGRAM for frame, _ in frames)
        forced |= not any(word in self.harness.job["tests"].lower() for word in ("skip", "xfail", "expectedfailure"))
        is_skip = type(self.error).__name__ in ("Skipped", "SkipTest", "XFailed")
        if report.failed or (forced and is_skip):  # only a test may skip itself
            detail = self.harness.explain(self.error, self.name) if self.error else f"  {report.longreprtext[:400]}"
            self.outcome = self.outcome or f"{self.name}\n{detail}"
        self.skipped |= report.skipped

    def pytest_runtest_logfinish(self) -> None:
        self.harness.report("outcome", self.outcome or (None if self.skipped else ""))

    def pytest_sessionfinish(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)


def call(namespace: Namespace, name: str) -> None:
    result = namespace[name]()
    if isinstance(result, types.CoroutineType):
        import asyncio

        asyncio.run(result)
    elif isinstance(result, Iterator):
        list(result)


def is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def shown(value: object, how: Callable[[object], str] = repr) -> str:
    try:
        text = how(value)
    except BaseException:
        return f"<{type(value).__name__}>"
    return text if len(text) <= 180 else f"{text[:180]}..."


def main() -> None:
    job = json.load(sys.stdin)
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    Harness(job).run()
    os._exit(0)  # threads and exit handlers of the program get no more time


if __name__ == "__main__":
    main()
