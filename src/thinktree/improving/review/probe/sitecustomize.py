"""Runs only in the sandbox, in the user's own Python, which may be old.

Loaded as Python starts, it records the arguments of some functions while the tests run. Run as a script, it calls
the functions with those arguments and with others near them, tries the examples of their docstrings, and writes down
what came of each. `job.json`, beside it, says what to do.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import io
import itertools
import json
import os
import pickle
import random
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CALLS = 12  # that are recorded of a function
LOOKS = 200  # at a function's calls, for so many different ones
VARIATIONS = 60  # of a call
LARGEST = 20_000  # bytes of a call's arguments, and characters of a value
BUSY_SECONDS, CALL_SECONDS = 0.5, 3.0  # of one call: on the processor, and on the clock
SECONDS = 5.0  # of all the calls

HERE = Path(__file__).parent


def show(value: Any, private: bool = False, depth: int = 0) -> str:
    """Like `repr`, but the same in every process. With `private` it also has all that an object holds."""

    def inner(item: Any) -> str:
        return show(item, private, depth + 1)

    kind = type(value)
    if depth > 6:
        return "..."
    if inspect.isroutine(value):
        return "<function>"
    if kind is dict:
        return "{" + ", ".join(f"{inner(key)}: {inner(value[key])}" for key in value) + "}"
    if kind in (list, tuple):
        items = ", ".join(map(inner, value))
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
    text = re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    fields = {} if isinstance(value, (type, type(sys))) else getattr(value, "__dict__", {})
    if fields and private:
        return text + inner(dict(fields))
    if text.startswith("<") and text.endswith(" object>"):  # it has no `repr` of its own
        public = [f"{name}={inner(item)}" for name, item in fields.items() if not name.startswith("_")]
        return f"{kind.__name__}({', '.join(public)})"
    return text


def written(name: str, positional: list[Any], named: dict[str, Any]) -> str:
    return f"{name}({', '.join([*map(show, positional), *(f'{key}={show(named[key])}' for key in named)])})"


class Recorder:
    def __init__(self, functions: list[list[Any]]) -> None:
        self.root, self.functions = Path.cwd().resolve(), functions
        self.short_names = {name.rpartition(".")[2] for _, name, _, _ in functions}
        self.watched: dict[Any, tuple[str, str, int] | None] = {}  # by code: its path, name and first step
        self.looks: dict[Any, list[str]] = {}
        self.running: dict[int, str] = {}  # by the id of its frame, each recorded call that has not returned
        self.open = open  # a test may put a mock in its place

    def profile(self, frame: Any, event: str, _: object) -> None:
        if event == "call" and frame.f_code.co_name in self.short_names:
            with contextlib.suppress(Exception):  # not all arguments can be kept, and the tests must not notice
                self.record(frame)
        elif event == "return":
            self.running.pop(id(frame), None)

    def find(self, frame: Any) -> tuple[str, str, int] | None:
        code = frame.f_code
        for path, name, start, end in self.functions:
            is_it = name.rpartition(".")[2] == code.co_name and start < code.co_firstlineno <= end
            if is_it and Path(code.co_filename).resolve() == self.root / path:
                return path, name, frame.f_lasti
        return None

    def record(self, frame: Any) -> None:
        code, module = frame.f_code, frame.f_globals["__name__"]
        if code not in self.watched:
            self.watched[code] = found = self.find(frame)
            if found and module != "__main__":
                python, *paths = map(self.portable, [sys.executable, *sys.path])
                self.note("modules", {"path": found[0], "module": module, "python": python, "paths": paths})
        watched, looks = self.watched[code], self.looks.setdefault(code, [])
        if not watched or frame.f_lasti != watched[2] or module == "__main__":  # a generator that goes on is no call
            return
        if len(looks) >= LOOKS or len(set(looks)) > CALLS:
            return
        looks.append("")
        names, rest, keywords, values = inspect.getargvalues(frame)
        positional = [*(values[name] for name in names[: code.co_argcount]), *(values[rest] if rest else ())]
        named = {**{name: values[name] for name in names[code.co_argcount :]}, **(values[keywords] if keywords else {})}
        data = pickle.dumps((positional, named))
        text = written(watched[1], positional, named) if len(data) < LARGEST else ""
        if text and text not in looks:
            looks[-1] = text
            call = {"path": watched[0], "name": watched[1], "module": module, "origins": [text, *self.running.values()]}
            self.running[id(frame)] = text
            self.note("calls", {**call, "arguments": data.decode("latin-1")})

    def note(self, name: str, record: dict[str, Any]) -> None:
        with self.open(HERE / name, "a") as file:
            file.write(json.dumps(record) + "\n")

    def portable(self, path: str) -> str:
        """The next copy of the project may stand elsewhere."""
        return re.sub(rf"^{re.escape(str(self.root))}(?=/|$)", ".", path)


def near(value: Any, constants: list[Any], depth: int = 0) -> list[Any]:
    """Values that differ a little. The code's own constants are where its behaviour turns."""
    kind = type(value)
    if kind is bool:
        return [not value]
    if kind in (int, float):
        edges = [each + step for each in constants if not isinstance(each, str) for step in (0, 1, -1)]
        return [kind(each) for each in (value + 1, value - 1, 0, -value, value * 2, *edges)]
    if kind is str:
        words = [each for each in constants if isinstance(each, str)]
        edited = [value[1:], value[:-1], "", value * 2, value.swapcase(), f" {value} ", value[::-1]]
        return [*edited, *words, *(value + word for word in words), *(word + value for word in words)]
    if depth > 2:
        return []
    if kind in (list, tuple):
        items = list(value)
        found = [items[1:], items[:-1], [], items[::-1], items + items[:1], items[:1]]
        for at, item in enumerate(items[:3]):
            found += [[*items[:at], other, *items[at + 1 :]] for other in near(item, constants, depth + 1)[:6]]
        return [kind(each) for each in found]
    if kind is dict:
        keys = list(value)[:3]
        fewer = [{key: value[key] for key in value if key != gone} for gone in keys]
        return fewer + [{**value, key: other} for key in keys for other in near(value[key], constants, depth + 1)[:6]]
    return []


def variations(data: bytes, constants: list[Any]) -> Iterator[bytes]:
    """Of a call's arguments, each with one of them changed."""
    positional, named = pickle.loads(data)
    plain = [each for each in (*positional, *named.values()) if type(each) in (int, float, str)]

    def others(value: Any) -> list[Any]:
        """That two arguments are equal is an edge too."""
        return [each for each in plain if type(each) is type(value) and each != value][:2] + near(value, constants)

    columns: list[list[Any]] = []
    for at, value in enumerate(positional):
        columns.append([([*positional[:at], other, *positional[at + 1 :]], named) for other in others(value)])
    for key, value in named.items():
        columns.append([(positional, {**named, key: other}) for other in others(value)])
    mixed = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*columns)))
    return map(pickle.dumps, itertools.islice(mixed, VARIATIONS))


class TooSlow(BaseException):
    pass


def too_slow(*_: object) -> None:
    raise TooSlow


def outcome(work: Callable[[], str]) -> str:
    random.seed(0)
    printed = io.StringIO()
    try:
        signal.setitimer(signal.ITIMER_PROF, BUSY_SECONDS, BUSY_SECONDS)
        signal.setitimer(signal.ITIMER_REAL, CALL_SECONDS, CALL_SECONDS)
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
                found = work()
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
    except TooSlow:
        return "does not end in time"
    except BaseException as error:
        return f"raises {type(error).__name__}"
    found += f" and prints {printed.getvalue()!r}" if printed.getvalue() else ""
    return found if len(found) < LARGEST else f"gives a long value, of hash {hash(found):x}"


def called(function: Any, data: bytes, states: list[int]) -> str:
    """What a caller sees. A hash of all that it left, seen or not, is added to `states`."""
    positional, named = pickle.loads(data)
    before = written("", positional, named)
    value = function(*positional, **named)
    if inspect.iscoroutine(value):
        value = importlib.import_module("asyncio").run(value)
    if isinstance(value, Iterator):
        value = list(itertools.islice(value, 100))
    after = written("", positional, named)
    states.append(hash(show([value, positional, named], private=True)))
    return f"gives {show(value)}" + (f" and leaves its arguments as {after}" if after != before else "")


def function_of(module: str, name: str) -> Any:
    """It takes `self` or `cls` as any other argument."""
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        found = inspect.getattr_static(found, part)
    return getattr(found, "__func__", None) or getattr(found, "fget", None) or found


class Replay:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.deadline = job, time.monotonic() + SECONDS
        self.paths = {str(Path(path).resolve()): path for path in job["files"]}
        self.ran: set[tuple[str, int]] = set()
        self.calls: dict[str, list[Any]] = {}  # by text, the fields of an `Outcome`
        self.examples: dict[str, bool] = {}  # whether each holds

    def run(self) -> dict[str, Any]:
        functions = {}
        for call in self.job["calls"]:
            with contextlib.suppress(Exception):  # this version may lack it
                functions[call["module"], call["name"]] = function_of(call["module"], call["name"])
        for module, name, text in self.job["docstrings"]:
            with contextlib.suppress(Exception):
                self.try_examples(module, name, text)
        calls = [call for call in self.job["calls"] if (call["module"], call["name"]) in functions]
        for stage, call in itertools.product(("own", "near", "edges"), calls):
            data = call["arguments"].encode("latin-1")
            constants = self.job["constants"] if stage == "edges" else []
            origins = [] if stage == "edges" else call["origins"]
            with contextlib.suppress(Exception):  # its arguments may be of a class that only the tests can import
                for each in [data] if stage == "own" else variations(data, constants):
                    self.try_call(functions[call["module"], call["name"]], call, each, origins)
        return {"calls": self.calls, "examples": self.examples, "ran": sorted(self.ran)}

    def trace(self, frame: Any, event: str, _: object) -> Any:
        path = self.paths.get(frame.f_code.co_filename)
        if path and event == "line":
            self.ran.add((path, frame.f_lineno))
        return self.trace if path else None

    def try_call(self, function: Any, call: dict[str, str], data: bytes, origins: list[str]) -> None:
        text = written(call["name"], *pickle.loads(data))
        if text in self.calls:
            self.calls[text][2] += origins
        if text in self.calls or time.monotonic() > self.deadline:
            return
        states: list[int] = []
        first = outcome(lambda: called(function, data, states))
        if first != "does not end in time":
            sys.settrace(self.trace)
            again = outcome(lambda: called(function, data, states))
            sys.settrace(None)
            if again != first:  # it depends on the clock, or on earlier calls
                return
        self.calls[text] = [call["path"], call["name"], [*origins], first, states[0] if states else 0]

    def try_examples(self, module: str, name: str, text: str) -> None:
        import doctest  # it is slow to import, and the tests' own processes have no use for it

        names = dict(vars(importlib.import_module(module)))
        for example in doctest.DocTestParser().get_examples(text):
            test = doctest.DocTest([example], {}, name, None, None, None)
            test.globs = names
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            if time.monotonic() < self.deadline:
                failures = outcome(lambda: str(runner.run(test, clear_globs=False).failed))  # noqa: B023
                self.examples.setdefault(example.source.strip(), failures == "0")


if __name__ == "__main__":
    asked = json.loads((HERE / "job.json").read_text())
    sys.path[:] = [str(Path(path).resolve()) for path in asked["paths"]]
    signal.signal(signal.SIGPROF, too_slow)
    signal.signal(signal.SIGALRM, too_slow)
    (HERE / "outcomes").write_text(json.dumps(Replay(asked).run()))
    os._exit(0)  # a call may have left a thread behind
elif __name__ == "sitecustomize":
    sys.setprofile(Recorder(json.loads((HERE / "job.json").read_text())["functions"]).profile)
