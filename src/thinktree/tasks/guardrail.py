"""Recomputes the sums in a step. In any doubt it leaves the step alone: a repair must never spoil a right one."""

import itertools
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from thinktree.tasks.arithmetic import evaluate, plain_signs, rounds_to

LONGEST = 2000  # characters of a step

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_MENTION = re.compile(rf"(?<![\d.]){_NUMBER}")
_TERM = rf"\(*[$€£]?{_NUMBER}%?\)*"
_EQUATION = re.compile(
    rf"(?<![\w.,$€£^/(-])(?P<left>{_TERM}(?: ?[-+*/x×÷−] ?{_TERM})+) ?= ?[$€£]?(?P<right>-?(?!0\d)(?>{_NUMBER}))"
)
# What comes before shows that the sum is only the end of a longer one.
_CONTINUES = re.compile(
    r"(?:[-+*/×÷−–—⋅∗^·√%!)\d]|\\[a-z]+|\d:|\b(?:x|of|times|plus|minus|less|by|twice|half|double|triple|than|from|over|and"
    r"|sqrt|log|ln|sin|cos|tan))\s*$"
)
# What comes after shows that the number is not the whole result.
_INCOMPLETE = re.compile(
    r"[\w%°:!^²³½¼¾⅓⅔π√]|[.,]\d|\s*(?:[-+*/×÷−–⋅∗^·%=\\\d]|\(\s*\d|x\b|r\d)"
    r"|,?\s*\(?(?:r|rem|remainder|with|and (?:an?|one|\d+)|percent|dozen|hundred|thousand|[mb]illion|[ap]\.?m"
    r"|o'clock|squared|cubed|times|plus|minus|hal(?:f|ves)|thirds?|quarters?)\b|\s+[a-z]+,? (?:and )?\d"
)
_NOT_ORDINARY = re.compile(
    r"\b(?:mod|modulo|binary|base|hex\w*|octal|remainder|not|false|wrong|incorrect|if|approx\w*|about|round\w*)\b"
)
_OTHER_RULES = re.compile(
    r"\b(?:mod|modul[ou]\w*|binary|base[- ]\d+|base (?:two|eight)|hexadecimal|octal)\b|\\pmod", re.I
)
_DECIMAL_COMMA = re.compile(r"\d,\d{1,2}(?!\d)|\d,\d{4}|\d\.\d{3},\d|\d\.\d{3}\.\d|\d \d{3}(?!\d)|\d'\d{3}")
_ANSWER_LINE = re.compile(r"[\W\d]{0,6}(?:final )?answer\s*:", re.IGNORECASE)
_UNIT_RATIOS = {7, 10, 12, 16, 24, 60, 100, 1000, 3600, 10**6}  # as in 3 * 50 = $1.50, or 2 * 30 = 1 hour


class _Slip(NamedTuple):
    left: str
    right: str
    wrong: str

    def __str__(self) -> str:
        return f"{self.left} is {self.right}, not {self.wrong}"


def repair(step: str, before: str = "") -> tuple[str, str]:
    """The step with its sums put right, and a note of what was wrong ('' if nothing). `before` leads up to it."""
    if "=" not in step or _OTHER_RULES.search(before):
        return step, ""
    fixed, slips = _repaired(step)
    quoted = any(f"{slip.left}={slip.wrong}".replace(" ", "") in before.replace(" ", "") for slip in slips)
    return (step, "") if quoted else (fixed, "; ".join(map(str, slips)))


def guard(before: str, reply: str, strict: bool = False) -> tuple[str, str, bool]:
    """The reply with its slips repaired, a note of the first, and whether it still reaches its end.

    A slip that cannot be carried through is left, since the answer may be right anyway. `strict` ends the reply there.
    """
    lines = [line.strip() for line in reply.splitlines() if line.strip()]
    for at, line in enumerate(lines if "```" not in reply and not _OTHER_RULES.search(reply) else ()):
        if _ANSWER_LINE.match(line):
            break
        fixed, note = repair(line, before)
        if not note:
            continue
        if rest := recompute("\n".join([before, *lines[:at]]), lines[at:]):
            return "\n".join([*lines[:at], *rest]), f"{note}, so what follows was recomputed", True
        if not strict:
            break
        return "\n".join([*lines[:at], fixed]), note, False
    return reply.strip(), "", True


def recompute(before: str, steps: Sequence[str]) -> list[str] | None:
    """The steps with each slip put right and carried through the later ones, as a spreadsheet would.

    None where that takes a guess: a wrong number also stands for something else, or a later one comes from no sum.
    """
    known, swaps, fixed = _values(before), dict[Fraction, str](), []

    def swapped(number: re.Match[str]) -> str:
        return swaps.get(_value(number[0]), number[0])

    for step in steps:
        step, slips = _repaired(_MENTION.sub(swapped, step))
        if swaps:
            sound = "".join(f"{match[0]} " for match in _EQUATION.finditer(step[:LONGEST]) if _holds(match))
            if _values(step) - known - _values(sound):
                return None
        if any(slip.wrong.startswith("-") or not _MENTION.fullmatch(slip.right) for slip in slips):
            return None  # a later step may drop the sign, or read a fraction as a division
        swaps |= {_value(slip.wrong): slip.right for slip in slips}
        known |= _values(step)
        if known & swaps.keys():
            return None
        fixed.append(step)
    return fixed


def _value(number: str) -> Fraction:
    return Fraction(number.replace(",", "")[:100])


def _values(text: str) -> set[Fraction]:
    return set(map(_value, _MENTION.findall(text)))


def _holds(equation: re.Match[str]) -> bool:
    exact = _exact(_plain(equation["left"]))
    return exact is not None and rounds_to(equation["right"].replace(",", "")[:100], exact)


def _exact(left: str) -> Fraction | None:
    return evaluate(left.replace("%", "/100"))


def _plain(left: str) -> str:
    return plain_signs(re.sub(r"[$€£,]", "", left))


def _repaired(step: str) -> tuple[str, list[_Slip]]:
    if len(step) > LONGEST or "=" not in step or _NOT_ORDINARY.search(step.lower()) or _DECIMAL_COMMA.search(step):
        return step, []
    slips, at = [], 0
    while match := _EQUATION.search(step, at):
        at = match.start("right")
        if right := _correction(match, step):
            wrong, before = match["right"], step[:at]
            slips.append(_Slip(match["left"], right, wrong))
            mention = re.compile(rf"(?<![\d.,]){re.escape(wrong)}(?![.,]?\d)")
            step = before + mention.sub(right, step[at:], count=1 if mention.search(before) else 0)
    return step, slips


def _correction(match: re.Match[str], step: str) -> str | None:
    before, after = step[: match.start()].lower(), step[match.end() :].lower()
    if _CONTINUES.search(before[-20:]) or _INCOMPLETE.match(after):
        return None
    left = _plain(match["left"])
    if "%" in left and re.search(r"[-+/]", left):
        return None  # 100 + 10% may mean 110
    exact, written = _exact(left), match["right"].replace(",", "")
    if re.fullmatch(r"\d+/\d+", left) and re.match(r" [a-z]", after):
        return None  # a share of something, as in 1/4 = 90 degrees
    if exact is None or abs(exact) > 10**40 or len(written) > 40 or rounds_to(written, exact):
        return None
    claimed = Fraction(written)
    if -claimed == exact or (abs(claimed - exact) < abs(exact) / 1000 and "." in written):
        return None  # a difference taken the other way round, or rounding along the way
    if _holds_with_decimal_commas(match) or _follows_from_the_words(claimed, step[: match.start()], match["left"]):
        return None
    if exact < 0 < claimed and " - " not in left:
        return None  # a range, as in pages 3-5
    has_unit = re.match(r" [a-z]", after) or step[match.start("right") - 1] in "$€£" or "%" in left
    if has_unit and exact and claimed and {exact / claimed, claimed / exact} & _UNIT_RATIOS:
        return None
    return _decimal(exact)


def _holds_with_decimal_commas(equation: re.Match[str]) -> bool:
    """As 1.200 + 300 = 1.500 does."""
    left, right = (equation[side].replace(".", "").replace(",", ".") for side in ("left", "right"))
    if re.search(r"\.(?!\d{3}(?!\d))\d", equation[0]) or right.count(".") > 1:
        return False
    exact = _exact(_plain(left))
    return exact is not None and rounds_to(right, exact)


def _follows_from_the_words(claimed: Fraction, words: str, left: str) -> bool:
    """The slip is in the copying, as in '6 buns at $3 cost 6 * 2.5 = 18'."""
    said = {value for text in re.findall(r"\d+/\d+|\d+(?:\.\d+)?", words)[-12:] if (value := evaluate(text))}
    pairs = itertools.product(said - _values(left), said | _values(left))
    return any(claimed in (a + b, abs(a - b), a * b) for a, b in pairs if a != b)


def _decimal(value: Fraction) -> str:
    if value.denominator == 1:
        return str(value)
    return f"{float(value):.4f}".rstrip("0").rstrip(".") if abs(value) > 0.01 else str(value)
