"""Works out a program of arithmetic and assignments alone. It needs no sandbox, since it runs nothing."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

LARGEST = 10**100

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Pow: lambda base, power: base**power if abs(power) <= 1000 else math.inf,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (abs, min, max, int, float, math.sqrt, math.ceil, math.floor, math.gcd)},
    "round": lambda number, places=None: round(number, places and max(places, -100)),
}


class Unsupported(Exception):
    """The program does more than arithmetic."""


def calculate(program: str) -> str:
    """What it prints, or else the last value that it names. Faults are raised as Python would raise them."""
    names: dict[str, Any] = {}
    printed, last = list[str](), ""
    for statement in ast.parse(program).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                last = names[name] = _value(value, names)
            case ast.AugAssign(target=ast.Name(id=name), op=op, value=value):
                last = names[name] = _value(ast.BinOp(ast.Name(name), op, value), names)
            case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=arguments, keywords=[])):
                printed.append(" ".join(_text(each, names) for each in arguments))
            case ast.Expr(value=value):
                last = _value(value, names)
            case ast.Import(names=[ast.alias(name="math", asname=None)]) | ast.ImportFrom(module="math"):
                pass
            case _:
                raise Unsupported
    return "\n".join(printed) or str(last)


def _text(node: ast.expr, names: dict[str, Any]) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(_text(part, names) for part in parts)
        case ast.FormattedValue(value=value, format_spec=spec):
            layout = _text(spec, names) if spec else ""
            return format(_value(value, names), layout if len(layout) < 5 else "")
    return str(_value(node, names))


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            pass
        case ast.Name(id=name) if name in names:
            value = names[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(operand, names))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Call(
            func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="math"), attr=name), args=arguments, keywords=[]
        ) if name in _FUNCTIONS and name not in names:
            value = _FUNCTIONS[name](*(_value(each, names) for each in arguments))
        case _:
            raise Unsupported
    if not abs(value) < LARGEST:
        raise Unsupported
    return value
