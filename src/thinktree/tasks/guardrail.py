"""Recomputes the sums in a step. In any doubt it leaves the step alone: a repair must never spoil a right one."""

import re
from fractions import Fraction

from thinktree.tasks.arithmetic import evaluate, plain_signs, rounds_to

LONGEST = 2000  # characters of a step

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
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
_UNIT_RATIOS = {7, 12, 16, 24, 60, 100, 1000, 3600, 10**6}  # as in 3 * 50 = $1.50, or 2 * 30 = 1 hour


def repair(step: str) -> tuple[str, str]:
    """The step with its sums put right, and a note of what was wrong ('' if nothing)."""
    if len(step) > LONGEST or "=" not in step or _NOT_ORDINARY.search(step.lower()):
        return step, ""
    notes, at = [], 0
    while match := _EQUATION.search(step, at):
        at = match.start("right")
        if right := _correction(match, step):
            wrong, before = match["right"], step[:at]
            notes.append(f"{match['left']} is {right}, not {wrong}")
            mention = re.compile(rf"(?<![\d.,]){re.escape(wrong)}(?![.,]?\d)")
            step = before + mention.sub(right, step[at:], count=1 if mention.search(before) else 0)
    return step, "; ".join(notes)


def _correction(match: re.Match[str], step: str) -> str | None:
    before, after = step[: match.start()].lower(), step[match.end() :].lower()
    if _CONTINUES.search(before[-20:]) or _INCOMPLETE.match(after):
        return None
    left = plain_signs(re.sub(r"[$€£,]", "", match["left"]))
    if "%" in left and re.search(r"[-+/]", left):
        return None  # 100 + 10% may mean 110
    exact, written = evaluate(left.replace("%", "/100")), match["right"].replace(",", "")
    if re.fullmatch(r"\d+/\d+", left) and re.match(r" [a-z]", after):
        return None  # a share of something, as in 1/4 = 90 degrees
    if exact is None or abs(exact) > 10**40 or len(written) > 40 or rounds_to(written, exact):
        return None
    claimed = Fraction(written)
    if exact < 0 < claimed and " - " not in left:
        return None  # a range, as in pages 3-5
    has_unit = re.match(r" [a-z]", after) or step[match.start("right") - 1] in "$€£" or "%" in left
    if has_unit and exact and claimed and {exact / claimed, claimed / exact} & _UNIT_RATIOS:
        return None
    return _decimal(exact)


def _decimal(value: Fraction) -> str:
    if value.denominator == 1:
        return str(value)
    return f"{float(value):.4f}".rstrip("0").rstrip(".") if abs(value) > 0.01 else str(value)
