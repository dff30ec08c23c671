"""Small questions about Python source. Nothing here runs it."""

import ast
import threading
import warnings
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_FILTERS = threading.Lock()  # two threads in catch_warnings could leave all warnings off


def parse(source: str) -> ast.Module:
    """Raise `SyntaxError` for all that Python would refuse, such as a `return` outside a function."""
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore"):
            compile(source, "<source>", "exec", dont_inherit=True)
            return ast.parse(source)
    except (RecursionError, MemoryError):
        raise SyntaxError("it is nested too deeply") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None


def parsed(source: str) -> ast.Module | None:
    try:
        return parse(source)
    except SyntaxError:
        return None


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of a statement that run when it does: not the bodies of what it defines."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, Definition):
            stack.extend(ast.iter_child_nodes(node))


def bound(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that statements define, assign or import."""
    names = set()
    for node in (node for statement in statements for node in executed(statement)):
        if isinstance(node, Definition):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def called(node: ast.AST) -> str:
    """The name of the function or method that a node calls, if it is a call."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")


def is_main_guard(statement: ast.stmt) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return isinstance(test, ast.Compare) and getattr(test.left, "id", "") == "__name__"
