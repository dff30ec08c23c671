"""What is particular to Python files: their definitions, and putting new ones in the place of old."""

import ast
import builtins
import functools
import keyword
import textwrap
from typing import NamedTuple

from thinktree.tasks.code.syntax import Definition, Function, bound, parsed
from thinktree.tasks.edit.files import Lines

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
    starred = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(after))
    return _dump(before) != _dump(after) and (starred or _undefined(after) <= _undefined(before))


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


def short_names(lines: Lines) -> set[str]:
    return {name.rpartition(".")[2] for name in definitions(lines)}


def is_excerpt(old: Lines, new: Lines) -> bool:
    """Whether, taken as the whole file, the new lines would lose something that they use or never knew of."""
    before, after = tree_of(old), tree_of(_dedented(new))
    if not (before and after and definitions(_dedented(new)).keys() & short_names(old)):
        return False
    lost = bound(before.body) - bound(after.body)
    unrelated = (lost & definitions(old).keys()) - _used(before)
    has_head = (
        old[0] == new[0] and not isinstance(before.body[0], Definition) and not old[0].startswith(("import", "from"))
    )
    return bool(lost & _used(after) or (unrelated and not has_head))


def spliced(old: Lines, new: Lines) -> Lines:
    """The old file, with the new imports, constants and definitions. Raises `LookupError` if it has none of these."""
    new = _dedented(new)
    tree, own, lines = tree_of(new), definitions(new), old
    if not tree or not own.keys() & short_names(old) or not tree_of(old):
        raise LookupError
    first = min(span.start for name, span in definitions(old).items() if "." not in name)
    for name, span in own.items():
        known = definitions(lines)
        methods = [each for each in known if each.endswith(f".{name}")]
        there = known.get(name) or (known[methods[0]] if len(methods) == 1 else None)
        if "." in name or (there and not span.is_function and _loses_methods(name, known, own)):
            if "." not in name or not _loses_methods(name.partition(".")[0], definitions(old), own):
                continue
            there = there or known[name.partition(".")[0]]._replace(
                start=(end := known[name.partition(".")[0]].end), end=end
            )
        text = textwrap.dedent("\n".join(new[span.start : span.end]))
        if there:
            indent = "    " if there.start == there.end else lines[there.start][: -len(lines[there.start].lstrip())]
            lines = (*lines[: there.start], *textwrap.indent(text, indent).split("\n"), *lines[there.end :])
        else:
            lines = (*lines[:first], *text.split("\n"), "", "", *lines[first:])
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign):
            lines = _with_statement(lines, node, new[node.lineno - 1 : node.end_lineno])
    return lines


def _loses_methods(name: str, known: dict[str, Span], own: dict[str, Span]) -> bool:
    return any(each.startswith(f"{name}.") and each not in own for each in known)


def _with_statement(lines: Lines, node: ast.stmt, text: Lines) -> Lines:
    """An import or a constant that the definitions use: in the place of the old one, else above the definitions."""
    if not (tree := tree_of(lines)) or not bound([node]) & _used(tree):
        return lines
    if twins := [each for each in tree.body if bound([each]) >= bound([node])]:
        same_kind = isinstance(node, ast.Assign | ast.AnnAssign) and type(twins[0]) is type(node)
        return (*lines[: twins[0].lineno - 1], *text, *lines[twins[0].end_lineno :]) if same_kind else lines
    first = min(span.start for span in definitions(lines).values())
    above = [each.end_lineno or 0 for each in tree.body if (each.end_lineno or 0) <= first]
    at = max(above, default=0)
    return (*lines[:at], *text, *(() if above else ("", "")), *lines[at:])


def prose_lines(lines: Lines) -> set[int]:
    """Those, from 0, that hold only a comment or lie in a docstring."""
    found = {at for at, line in enumerate(lines) if line.lstrip().startswith("#")}
    for node in ast.walk(tree) if (tree := tree_of(lines)) else ():
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            found |= set(range(node.lineno - 1, node.end_lineno or 0))
    return found


def _used(tree: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def _dedented(lines: Lines) -> Lines:
    return tuple(textwrap.dedent("\n".join(lines)).split("\n")) if lines and lines[0][:1].isspace() else lines
