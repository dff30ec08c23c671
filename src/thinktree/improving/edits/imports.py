"""Adds the standard imports that an edit needs. A reply that begins inside a function has no place for them."""

import ast
from itertools import takewhile

from thinktree.improving.source import files, python
from thinktree.improving.source.files import Lines, Version

# Only names that can hardly mean anything else: `log` and `count` are not here.
_GIVES = {
    "bisect": "bisect_left bisect_right",
    "collections": "Counter defaultdict deque",
    "functools": "lru_cache reduce",
    "heapq": "heapify heappop heappush",
    "itertools": "accumulate combinations permutations",
    "math": "ceil floor gcd isqrt sqrt",
}
_IMPORTS = {module: f"import {module}" for module in _GIVES}
_IMPORTS |= {name: f"from {module} import {name}" for module, names in _GIVES.items() for name in names.split()}


def completed(old: Version, new: Version) -> Version:
    paths = [path for path in files.changed(old, new) if path.endswith(".py")]
    return {**new, **{path: _completed(old.get(path, ()), new[path]) for path in paths}}


def _completed(old: Lines, new: Lines) -> Lines:
    imports = [_IMPORTS[name] for name in sorted(python.newly_undefined(old, new)) if name in _IMPORTS]
    tree = python.tree_of(new)
    if not (imports and tree):
        return new
    head = list(takewhile(_is_of_the_head, tree.body))
    if not head:
        at = len([*takewhile(lambda line: line.startswith("#"), new)])  # a shebang, an encoding or a licence
        return (*new[:at], *imports, "", "", *new[at:])
    at, gap = head[-1].end_lineno or 0, [""] * isinstance(head[-1], ast.Expr)
    return (*new[:at], *gap, *imports, *new[at:])


def _is_of_the_head(statement: ast.stmt) -> bool:
    is_a_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_a_docstring or isinstance(statement, ast.Import | ast.ImportFrom)
