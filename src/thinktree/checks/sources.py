"""Fingerprints of what a check is made of, so that its verdicts are not kept once it has changed."""

import contextlib
import dis
import functools
import hashlib
import inspect
import modulefinder
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

_WRITTEN = re.compile(r"(?:>|\btee(?: -a)?|\s-o|\btouch) *\S+")  # such a file holds the answer, not the check
_WORD = re.compile(r"""[^\s'"=<>|;&(),]+""")
_QUOTED = re.compile(r"""(?<=['"])[^'"]+(?=['"])""")
_CHANGING_METHODS = {"append", "extend", "add", "update", "setdefault", "pop", "remove", "insert"}
_CHANGING_OPERATIONS = {"STORE_SUBSCR", "STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL"}


def sources(check: Any, folder: Path) -> list[str]:
    """Of a command, a path, a function or a list of them: the files that it names, and the values that it holds."""
    if isinstance(check, list | tuple):
        return [found for each in check for found in sources(each, folder)]
    if isinstance(check, str | Path):
        files = [check] if isinstance(check, Path) else _named_files(check, folder)
        parts = [content for path in files for content in _contents(path, folder)]
    else:
        parts = [text.encode(errors="replace") for text in _held(check, {})]
    return [hashlib.sha256(part).hexdigest() for part in parts]


def _named_files(command: str, folder: Path) -> list[Path]:
    line = _WRITTEN.sub(" ", command)
    written = {folder / word for part in _WRITTEN.findall(command) for word in _WORD.findall(part)}
    names = [line, *_WORD.findall(line), *_QUOTED.findall(line)]
    for module in re.findall(r"(?:-m|import|from) +([\w.]+)", line):
        stem = module.replace(".", "/")
        names += [f"{stem}.py", f"{stem}/__main__.py"]
    paths = [folder / name for name in names if folder / name not in written]
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file raises on a long word)


def _contents(path: Path, folder: Path) -> list[bytes]:
    """A Python script comes with the user's own modules that it imports."""
    paths = {path}
    if path.suffix == ".py":
        finder = modulefinder.ModuleFinder([str(path.parent), str(folder)])
        # A script that cannot be read is reported when it is run.
        with contextlib.suppress(SyntaxError, ValueError, OSError, AttributeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            finder.run_script(str(path))
        paths |= {Path(name) for module in finder.modules.values() if (name := vars(module)["__file__"])}
    return [each.read_bytes() for each in sorted(paths) if each.is_file() and os.access(each, os.R_OK)]


def _held(thing: Any, seen: dict[int, Any]) -> Iterator[str]:
    """A function's code, with the plain data and the functions of its module that it uses."""
    if isinstance(thing, str | bytes | int | float | re.Pattern | Path):
        yield repr(thing)
        return
    if id(thing) in seen:
        return
    seen[id(thing)] = thing  # kept, so that its id is not used again
    if isinstance(thing, set | frozenset):
        yield from sorted(_held(list(thing), seen))
    elif isinstance(thing, tuple | list):
        for item in thing:
            yield from _held(item, seen)
    elif isinstance(thing, dict):
        yield from _held(list(thing.items()), seen)
    elif isinstance(thing, functools.partial):
        yield from _held([thing.func, thing.args, thing.keywords], seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code.hex()
        yield from _held([thing.co_consts, thing.co_names], seen)
    elif inspect.isfunction(thing):
        yield from _held([thing.__code__, _used(thing, {})], seen)
    elif inspect.ismethod(thing) and inspect.isfunction(thing.__func__):
        attributes = getattr(thing.__self__, "__dict__", {})
        yield from _held([thing.__func__.__code__, _used(thing.__func__, attributes)], seen)
    elif callable(thing) and not inspect.isclass(thing) and inspect.ismethod(thing.__call__):
        yield from _held(thing.__call__, seen)


def _used(function: FunctionType, attributes: Mapping[str, Any]) -> list[Any]:
    """Without what it may write to, such as a count of its calls."""
    code = function.__code__
    variables = dict(attributes) | function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    writes = [step for step in dis.get_instructions(code) if step.opname in _CHANGING_OPERATIONS]
    names = _names(code) - {step.argval for step in writes}
    values = [variables[name] for name in sorted(names) if name in variables]
    values += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    if names & _CHANGING_METHODS or any(step.opname == "STORE_SUBSCR" for step in writes):
        values = [value for value in values if not isinstance(value, list | set | dict)]
    module = function.__module__
    return [value for value in values if not callable(value) or getattr(value, "__module__", module) == module]


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return {*code.co_names, *code.co_freevars}.union(*inner)
