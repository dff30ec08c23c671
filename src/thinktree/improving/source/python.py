"""What is particular to Python files: the signatures and docstrings of functions, and the names that they use."""

import ast
import builtins
import functools
import keyword
from typing import NamedTuple

from thinktree.improving.source.files import Lines
from thinktree.tasks.code.syntax import Definition, Function, parsed

KNOWN_WORDS = {*keyword.kwlist, *dir(builtins), *dir(str), *dir(list), *dir(dict)}


class Span(NamedTuple):
    start: int  # from 0, with its decorators
    body: int  # after its signature and docstring
    end: int
    is_function: bool
    documented: bool


@functools.lru_cache(maxsize=256)
def tree_of(lines: Lines) -> ast.Module | None:
    return parsed("\n".join(lines))


def is_worth_running(old: Lines, new: Lines) -> bool:
    """Whether the new lines are valid, more than the old ones laid out otherwise, and use no name that is not there."""
    before, after = tree_of(old), tree_of(new)
    if before is None or after is None:
        return after is not None
    return _dump(before) != _dump(after) and not newly_undefined(old, new)


def newly_undefined(old: Lines, new: Lines) -> set[str]:
    """Names that only the new lines lack. An import of `*` may give any."""
    before, after = tree_of(old), tree_of(new)
    if not (before and after) or any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(after)):
        return set()
    return _undefined(after) - _undefined(before)


_dump = functools.lru_cache(maxsize=8)(ast.dump)  # the old file is held against many changes


@functools.lru_cache(maxsize=8)
def _undefined(tree: ast.Module) -> set[str]:
    """Names that nothing in the file gives, in any scope."""
    given = {*dir(builtins), "__file__"}
    for node in ast.walk(tree):
        names = [getattr(node, field, None) for field in ("name", "asname", "arg", "rest")]
        names += [node.id] if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else []
        given |= {name.partition(".")[0] for name in names if isinstance(name, str)}
    return _used(tree) - given


def definitions(lines: Lines) -> dict[str, Span]:
    """Functions and classes by name, and methods as Class.name."""
    top = [node for node in tree.body if isinstance(node, Definition)] if (tree := tree_of(lines)) else []
    inner = [(c, node) for c in top if isinstance(c, ast.ClassDef) for node in c.body if isinstance(node, Function)]
    return {node.name: _span(node) for node in top} | {f"{c.name}.{node.name}": _span(node) for c, node in inner}


def _span(node: Definition) -> Span:
    start, first = min(each.lineno for each in (node, *node.decorator_list)) - 1, node.body[0]
    documented = ast.get_docstring(node) is not None
    body = (first.end_lineno or 0) if documented else first.lineno - 1
    return Span(start, body, node.end_lineno or 0, isinstance(node, Function), documented)


def prose_lines(lines: Lines) -> set[int]:
    """Those, from 0, that hold only a comment or lie in a docstring."""
    found = {at for at, line in enumerate(lines) if line.lstrip().startswith("#")}
    for node in ast.walk(tree) if (tree := tree_of(lines)) else ():
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            found |= set(range(node.lineno - 1, node.end_lineno or 0))
    return found


def _used(tree: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
