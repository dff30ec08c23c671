"""Reads what a problem asks for, and makes a whole program of a reply."""

import ast
import builtins
import keyword
import re
import textwrap
from typing import NamedTuple

from thinktree.core.text import fenced, without_thinking
from thinktree.tasks.code.syntax import Definition, Function, bound, called, is_main_guard, parsed

_NAMINGS = (  # surest first
    r"\bdef (\w+)\(",
    r"\bfunction,? (?:(?:called|named) [`'\"]?|[`'\"])(\w+)",
    r"(?:\bassert|>>>) (?:not )?(\w+)\(",
    r"(?<![\w.])([a-z_]\w*)\((?!s\))",
)


class Spec(NamedTuple):
    """What a problem gives. A bare description gives at most the name."""

    entry: str = ""  # the function or class to write
    text: str = ""  # where its examples are
    given: tuple[tuple[frozenset[str], str], ...] = ()  # imports and helpers before it: their names, and their source
    signature: str = ""
    stub: str = ""  # the signature and its docstring


def read_spec(problem: str) -> Spec:
    for source in (problem, *fenced(problem)[::-1]):
        source = textwrap.dedent(source).strip()
        tree = parsed(source) or parsed(f"{source}\n    pass") or parsed(f"{source}:\n    pass")
        definitions = [node for node in tree.body if isinstance(node, Definition)] if tree else []
        if tree and definitions:
            target = ([node for node in definitions if _is_empty(node)] or definitions)[-1]
            before = [node for node in tree.body[: tree.body.index(target)] if bound([node]) and not _is_empty(node)]
            given = tuple((frozenset(bound([node])), _source(source, node)) for node in before)
            text = "\n\n".join(_docstrings(source, node) for node in definitions if node is target or _is_empty(node))
            text += "\n\n" + (problem.replace(source, "") if "```" in problem else "")
            return Spec(target.name, text, given, *_heading(source, target))
    stated = [name for naming in _NAMINGS[:2] for name in re.findall(naming, problem)]
    used = [name for naming in _NAMINGS[2:] for name in re.findall(naming, problem)]
    names = stated + [name for name in used if not hasattr(builtins, name) and name not in ("log", "sqrt", "exp")]
    return Spec(next((name for name in names if name.isidentifier() and not keyword.iskeyword(name)), ""), problem)


def _is_empty(node: ast.stmt) -> bool:
    def idle(each: ast.stmt) -> bool:
        constant = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
        return constant or isinstance(each, ast.Pass | ast.Raise | ast.Import | ast.ImportFrom) or _is_empty(each)

    return isinstance(node, Definition) and all(map(idle, node.body))


def _start(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1


def _source(source: str, node: ast.stmt) -> str:
    return "\n".join(source.split("\n")[_start(node) : node.end_lineno])


def _docstrings(source: str, definition: Definition) -> str:
    """As they were typed, where an escape such as \\n is still two characters."""
    texts = []
    for node in ast.walk(definition):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            typed = ast.get_source_segment(source, node) or ""
            plain = "\\\\" not in typed and typed.endswith(('"""', "'''"))
            texts.append(typed.lstrip("rRuU")[3:-3] if plain else node.value.value)
    return "\n\n".join(texts)


def _heading(source: str, target: Definition) -> tuple[str, str]:
    if not isinstance(target, Function):
        return "", ""
    bare = type(target)(**{**vars(target), "body": [ast.Pass()]})
    signature = ast.unparse(bare).removesuffix("\n    pass")
    kept = [node for node in target.body if isinstance(node, ast.Expr | ast.Import | ast.ImportFrom)]
    inside = [ast.get_source_segment(source, node) for node in kept] if _is_empty(target) else []
    return signature, "\n    ".join([signature, *filter(None, inside)])


def read_program(spec: Spec, reply: str) -> str:
    """A whole program, from a program, a reply with code blocks, or the body of the function alone."""
    text = reply.replace("\r\n", "\n").partition("\n[DONE]")[0]
    if not _defines(text):  # a program may hold fences in its strings
        text = without_thinking(text)
        blocks = fenced(re.sub(r"(?i)</?code>|\[/?python\]", "\n```\n", text))
        unopened = _without_prose(re.split(r"(?m)^(?:```|~~~)", text)[0])  # the prompt opened its block
        chosen = _choose(blocks, spec.entry)
        text = unopened if not chosen or (_defines(unopened) and not _defines(chosen)) else chosen
    text = text.strip("\n").rstrip()
    if not text.strip():
        return ""
    whole = textwrap.dedent(text) if text[0] in " \t" else text
    if spec.stub and spec.entry not in _defines(whole) and not (parsed(text) and _defines(text)):
        bodies = (textwrap.indent(whole, "    "), text, f"    {text}")  # the last lost only its first line's indent
        whole = next((joined for body in bodies if parsed(joined := f"{spec.stub}\n{body}")), whole)
    return _with_given(spec, whole)


def _defines(text: str) -> list[str]:
    tree = parsed(text)
    return [node.name for node in tree.body if isinstance(node, Definition)] if tree else []


def _choose(blocks: list[str], entry: str) -> str:
    """The last block that defines the function, after any blocks of imports and helpers that it lacks."""
    blocks = [textwrap.dedent(block) if _defines(textwrap.dedent(block)) else block for block in blocks[:50]]
    naming = [block for block in blocks if re.search(rf"(?m)^(?:async def|def|class) {entry or '.'}", block)]
    programs = [block for block in naming if not all(name.lower().startswith("test") for name in _defines(block))]
    if not (chosen := (programs or naming or blocks[:1] or [""])[-1]) or not (tree := parsed(chosen)):
        return chosen
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for block in blocks[: blocks.index(chosen)][::-1]:
        if (earlier := parsed(block)) and bound(earlier.body) & used and not bound(earlier.body) & bound(tree.body):
            chosen = f"{block.rstrip()}\n\n\n{chosen}"
    return chosen


def _without_prose(text: str) -> str:
    """The code in a reply that has sentences around it and no fence."""
    start = re.search(r"(?m)^(?:def|async def|class|import|from \S+ import) ", text)
    if start is None or parsed(text) or parsed(f"def f():\n{textwrap.indent(text, ' ')}"):
        return text
    code = text[start.start() :]
    ends = [match.start() for match in re.finditer(r"\n\n(?=[A-Z]\w*,? [a-z`])", code)][:20]
    return next((code[:end] for end in (len(code), *ends) if parsed(code[:end])), text if text[0] == " " else code)


def _with_given(spec: Spec, program: str) -> str:
    tree = parsed(program)
    own = bound(tree.body) if tree else set()
    missing = [source for names, source in spec.given if not names <= own]
    if not missing or tree is None:
        return program
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    lines, cut = program.split("\n"), futures[-1].end_lineno if futures else 0
    parts = ["\n".join(lines[:cut]), *missing, "\n".join(lines[cut or 0 :])]
    return re.sub(r"(?m)^((?:import|from) .*)\n\n\n(?=import |from )", r"\1\n", "\n\n\n".join(filter(None, parts)))


def without_demo(program: str, tests: str) -> str:
    """A program without the prints and asserts that a model tries it out with: they are often wrong."""
    tree = parsed(program)
    last = max((i for i, node in enumerate(tree.body) if isinstance(node, Definition)), default=None) if tree else None
    if tree is None or last is None:
        return program
    tail = tree.body[last + 1 :]
    head = "\n".join(program.split("\n")[: tree.body[last].end_lineno])
    nodes = [node for statement in tail if not is_main_guard(statement) for node in ast.walk(statement)]
    shows = any(isinstance(node, ast.Assert) or called(node) == "print" for node in nodes)
    plain = all(isinstance(node, ast.Assert | ast.Expr | ast.Assign | ast.For) for node in tail)
    needed = _free_names(tree.body[: last + 1]) | set(re.findall(r"\w+", tests))
    return head if shows and plain and not bound(tail) & needed else program


def _free_names(statements: list[ast.stmt]) -> set[str]:
    names = set()
    for statement in statements:
        nodes = list(ast.walk(statement))
        parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
        names |= {node.id for node in nodes if isinstance(node, ast.Name)} - parameters
    return names
