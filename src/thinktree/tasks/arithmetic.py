"""Exact arithmetic on text. Nothing here evaluates code."""

import operator
import re
from collections import deque
from fractions import Fraction

LONGEST = 400  # characters of an expression, which also bounds its nesting
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

_SIGNS = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "[": "(", "]": ")"})
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\S", re.ASCII)


def plain_signs(text: str) -> str:
    """Typographic and LaTeX operators as + - * /."""
    if "\\" in text:
        text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
        text = re.sub(r"\\(?:left|right)|\\[()\[\],]", "", text)
        text = re.sub(r"\\times|\\cdot|\\\*", "*", text).replace("\\div", "/")
    return re.sub(r"(?<=[\d)])( ?)[xX](?= [\d(]|\d|\()", r"\1*", text.translate(_SIGNS))


def evaluate(expression: str) -> Fraction | None:
    """The value of numbers joined by + - * / and brackets. None for anything else, and for a division by zero."""
    if len(expression) > LONGEST or expression.count("(") > 100:
        return None
    tokens = deque(_TOKEN.findall(expression))
    try:
        value = _sum(tokens)
    except (IndexError, ValueError, ZeroDivisionError):
        return None
    return None if tokens else value


def _sum(tokens: deque[str]) -> Fraction:
    value = _product(tokens)
    while tokens and tokens[0] in ("+", "-"):
        value = OPERATIONS[tokens.popleft()](value, _product(tokens))
    return value


def _product(tokens: deque[str]) -> Fraction:
    value = _factor(tokens)
    while tokens and tokens[0] in ("*", "/", "("):
        value = OPERATIONS["*" if tokens[0] == "(" else tokens.popleft()](value, _factor(tokens))
    return value


def _factor(tokens: deque[str]) -> Fraction:
    token = tokens.popleft()
    if token == "-":
        return -_factor(tokens)
    if token != "(":
        return Fraction(token)
    value = _sum(tokens)
    if tokens.popleft() != ")":
        raise ValueError(token)
    return value


def rounds_to(written: str, exact: Fraction) -> bool:
    """Whether a written decimal is the exact value, rounded up or down at its last digit."""
    return abs(Fraction(written) - exact) < Fraction(1, 10 ** len(written.partition(".")[2]))
