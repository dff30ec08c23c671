"""Reads tests from a user's file, from a problem's examples, or from a model's replies."""

import ast
import builtins
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from typing import NamedTuple

from thinktree.core.errors import InputError, require
from thinktree.sandbox.interpreter import package_folders
from thinktree.tasks.code.syntax import Function, called, executed, is_main_guard, parse, parsed

MOST_WRITTEN = 16  # tests kept from a model

_ARROW = re.compile(r"`?\s*(?:#\s*)?(?:={1,2}>|-{1,2}>|==?|[➞→⇒]|(?:should return|returns)\b)\s*`?(.+)")
_SPELLINGS = {"true": "True", "false": "False"}
_SET_UP = re.compile(r"(?i)(setup|teardown)_?(module|function)")


class Suite(NamedTuple):
    source: str = ""
    checks: tuple[int, ...] = ()  # the top-level statements that are tests; the others prepare for them
    functions: tuple[str, ...] = ()  # tests to call
    pytest: bool = False  # pytest finds and runs the tests


def read_suite(source: str, origin: str, entry: str = "") -> Suite:
    """The tests in Python source. `entry` is the function for a `check(candidate)` that nothing calls."""
    try:
        return _suite(parse(textwrap.dedent(source)).body, origin, entry)
    except SyntaxError as error:
        line = f"line {error.lineno}: " if error.lineno else ""
        raise InputError(f"{origin} is not valid Python ({line}{error.msg}). Correct it.") from None
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply. Shorten its longest expression.") from None


def _suite(top: list[ast.stmt], origin: str, entry: str) -> Suite:
    defined = {node.name: node for node in top if isinstance(node, Function)}
    tests = {name: node for name, node in defined.items() if name.startswith("test")}
    checkers: set[str] = set()
    while more := {name for name, node in defined.items() if name not in checkers and _checks(node.body, checkers)}:
        checkers |= more

    body: list[ast.stmt] = []
    for statement in top:
        opened = isinstance(statement, ast.If) and is_main_guard(statement)
        inner = [node for node in (statement.body if opened else [statement]) if not _reruns(node, tests)]  # type: ignore[attr-defined]
        body += inner if not opened or _checks(inner, checkers) else []
    calls = {called(node) for statement in body for node in executed(statement)}
    if entry and "check" in checkers - calls and len(defined["check"].args.args) == 1 and not tests:
        body += parse(f"check({entry})").body

    tests = {name: node for name, node in tests.items() if name not in calls}  # those are helpers
    checks = tuple(index for index, statement in enumerate(body) if _checks([statement], checkers))
    classes = [node for node in body if isinstance(node, ast.ClassDef) and _is_test_class(node)]
    if not (checks or tests or classes):
        raise InputError(f"{origin} has no tests. Write assert statements, or functions whose names begin with test.")
    fancy = any(node.args.args or node.decorator_list for node in tests.values()) or any(map(_SET_UP.match, defined))
    imports_pytest = "pytest" in imported(body)
    pytest = bool(classes or (tests and (fancy or imports_pytest)))
    if pytest or imports_pytest:
        require("code", origin, "pytest")
    return Suite(ast.unparse(ast.Module(body, [])), checks, tuple(tests), pytest)


def _checks(statements: Sequence[ast.stmt], checkers: set[str]) -> bool:
    for node in (node for statement in statements for node in executed(statement)):
        name = called(node)
        if isinstance(node, ast.Assert) or name in checkers or name.startswith("assert") or name == "raises":
            return True
        if isinstance(node, ast.Raise) and node.exc and ast.unparse(node.exc).startswith("AssertionError"):
            return True
    return False


def _reruns(statement: ast.stmt, tests: dict[str, Function]) -> bool:
    """Whether a statement only starts tests that run anyway."""
    text = ast.unparse(statement) if isinstance(statement, ast.Expr | ast.Raise) else ""
    return text.removesuffix("()") in tests or bool(re.match(r"(raise )?([\w.]+\()?(unittest|pytest)\.main\(", text))


def _is_test_class(node: ast.ClassDef) -> bool:
    named = node.name.startswith("Test") or any(ast.unparse(base).endswith("TestCase") for base in node.bases)
    return named and any(isinstance(each, Function) and each.name.startswith("test") for each in node.body)


def imported(body: Sequence[ast.stmt]) -> list[str]:
    """The packages that top-level statements import."""
    names = [alias.name for node in body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in body if isinstance(node, ast.ImportFrom) and node.module]
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def missing_modules(suite: Suite) -> list[str]:
    """What the tests import and the sandbox lacks. The program stands in for each."""
    names = [name for name in imported(parse(suite.source).body) if name not in sys.stdlib_module_names]
    return [name for name in names if PathFinder.find_spec(name, package_folders()) is None]


def examples(text: str, entry: str) -> list[str]:
    """Statements that test the examples in a docstring: `>>>` sessions, asserts, and lines like `f(2) -> 4`."""
    lines, statements = text.splitlines(), []
    while lines:
        line = lines.pop(0)
        if not line.lstrip().startswith(">>> "):
            statements += [line] * (line.removeprefix("import ") in sys.stdlib_module_names and " " in line)
            statements += list(_asserts(line, entry)) or _informal(line, entry)
            continue
        source, want, margin = line.strip()[4:], [], len(line) - len(line.lstrip())
        while lines and lines[0].lstrip().startswith("... "):
            source += "\n" + lines.pop(0).lstrip()[4:]
        while lines and lines[0].strip() and not lines[0].lstrip().startswith((">>>", "```", '"""', "'''")):
            want.append(lines.pop(0)[margin:].rstrip())
        statements += _session(source, want, entry)
    return statements if any(statement.startswith("assert") for statement in statements) else []


def _session(source: str, want: list[str], entry: str) -> list[str]:
    tree = parsed(source)
    if not want and (informal := _informal(source, entry)):
        return informal
    if tree is None or len(tree.body) != 1:
        return []
    code = ast.unparse(tree)
    value = tree.body[0].value if isinstance(tree.body[0], ast.Expr) else None
    if not want:
        return [f"assert {code}" if isinstance(value, ast.Compare) else code]
    # Prose may follow a value with no blank line between them.
    literal = _literal("\n".join(want)) or _literal(want[0])
    if value and literal and called(value) != "print" and called(value).startswith(entry if want[1:] else ""):
        return [ast.unparse(parse(f"assert ({code}) == {literal}"))]
    shown = "\n".join(want)
    return [f"assert_example({code!r}, {shown!r})"]


def _informal(line: str, entry: str) -> list[str]:
    starts = re.finditer(rf"(?<![\w.(]){re.escape(entry)}\(", line) if entry and len(line) < 1000 else ()
    in_formula = re.compile(r"[-+*/=%] *$").search
    tests = [_example(line[at.start() :]) for at in starts if not in_formula(line[: at.start()].lstrip(" -*+"))]
    return [test for test in tests if test]


def _example(text: str) -> str | None:
    """The test in text that begins with a call on literals, an arrow and a literal. A sentence may go on after it."""
    for close in re.finditer(r"\)", text):
        if (arrow := _ARROW.match(text, close.end())) and (call := parsed(text[: close.end()])):
            result = arrow[1]
            ends = [len(result), *(end.start() for end in re.finditer(r"`|[.,;](?= |$)| and ", result))]
            literal = next(filter(None, (_literal(result[:end].rstrip(".,")) for end in sorted(ends)[::-1][:30])), None)
            names = sum(isinstance(node, ast.Name) for node in ast.walk(call))
            return f"assert {ast.unparse(call)} == {literal}" if literal and names == 1 else None
    return None


def _literal(text: str) -> str | None:
    tree = parsed(_SPELLINGS.get(text.strip(), text.strip()))
    if tree is None or len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return None
    try:
        ast.literal_eval(tree.body[0].value)
    except (ValueError, TypeError, RecursionError):
        return None
    return ast.unparse(tree.body[0].value)


def _asserts(text: str, entry: str = "") -> Iterator[str]:
    """The one-line asserts that call something, which must be `entry` if that is known."""
    for line in re.findall(r"(?m)^[ \t]*(assert\b.{1,500})$", text):
        if (tree := parsed(line)) and isinstance(test := tree.body[0], ast.Assert):
            calls = set(map(called, ast.walk(test.test))) - {""}
            if entry in calls if entry else calls:
                yield f"assert {ast.unparse(test.test)}"


def written_tests(replies: Sequence[str], entry: str) -> tuple[list[str], str]:
    """A model's distinct tests, most repeated first, and the function that they are about."""
    found = Counter(test for reply in replies for test in dict.fromkeys(_asserts(reply, entry)))
    names = {test: [node.id for node in ast.walk(parse(test)) if isinstance(node, ast.Name)] for test in found}
    unknown = Counter(name for test in found for name in names[test] if not hasattr(builtins, name))
    entry = entry or next((name for name, _ in unknown.most_common(1)), "")
    alone = [test for test, _ in found.most_common() if set(names[test]) - {*vars(builtins)} <= {entry}]
    return [test for test in alone if entry in names[test]][:MOST_WRITTEN], entry
