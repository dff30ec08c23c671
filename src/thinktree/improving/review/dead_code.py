"""Removes the Python statements that a change has left behind a `return` or a `raise`, where nothing reaches them."""

import ast
from collections.abc import Iterator, Sequence

from thinktree.improving.source import files, python
from thinktree.improving.source.files import Lines, Version


def without_dead_code(start: Version, version: Version) -> Version:
    """A file that had some at the start is left alone: its author may want it."""
    changed = [path for path in files.changed(start, version) if path.endswith(".py")]
    tidy = [path for path in changed if not any(_dead(start.get(path, ())))]
    return {**version} | {path: _reachable(version[path]) for path in tidy}


def _reachable(lines: Lines) -> Lines:
    dead = {at for span in _dead(lines) for at in span}
    return tuple(line for at, line in enumerate(lines) if at not in dead)


def _dead(lines: Lines) -> Iterator[range]:
    for block in _blocks(lines):
        last = next((statement for statement in block if _leaves(statement)), block[-1])
        rest = block[block.index(last) + 1 :]
        # A `yield` makes its function a generator, also where it never runs.
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for each in rest for node in ast.walk(each))
        if rest and not yields and rest[0].lineno != last.end_lineno:
            yield range(last.end_lineno or 0, rest[-1].end_lineno or 0)


def _blocks(lines: Lines) -> Iterator[Sequence[ast.stmt]]:
    tree = python.tree_of(lines)
    for node in ast.walk(tree) if tree else ():
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if block and isinstance(block, list):
                yield block


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_leaves, statement.body)) and any(map(_leaves, statement.orelse))
    return isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break)
