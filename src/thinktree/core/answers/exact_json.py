"""JSON whose numbers keep every digit, in one spelling, so that equal values are equal text."""

import json
import math
from decimal import Decimal
from typing import Any

EXACT_INTEGERS = 2**53  # a float holds every whole number below this


def decode(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. A number with a point or an exponent is a `Decimal`."""
    try:
        return json.JSONDecoder(strict=False, parse_float=Decimal).raw_decode(text, start)
    except (RecursionError, ArithmeticError):
        raise ValueError("it is nested too deeply, or has too large a number") from None


def encode(value: Any, quote_long: bool = False) -> str:
    """With `quote_long`, a number that a float would round is written as a string."""
    if isinstance(value, dict):
        pairs = [f"{encode(key)}: {encode(value[key], quote_long)}" for key in sorted(value)]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(encode(item, quote_long) for item in value) + "]"
    if isinstance(value, float | Decimal):
        return _number(Decimal(str(value)), quote_long)
    return json.dumps(value, ensure_ascii=False)


def _number(number: Decimal, quote_long: bool) -> str:
    near = float(number)
    if not math.isfinite(near):
        raise ValueError(f"{number} is not a number that JSON can hold")
    if Decimal(repr(near)) == number:
        return str(int(near)) if near.is_integer() and abs(near) < EXACT_INTEGERS else repr(near)
    if number == int(number):
        return str(int(number))
    return f'"{number}"' if quote_long else str(number)
