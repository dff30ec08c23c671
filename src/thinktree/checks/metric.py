"""A score on any scale, from a command's output or from a function."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.task import Verdict
from thinktree.core.tree import Check, Measured

_SCORE = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|(?<!\w)[-+]?(?:nan|inf(?:inity)?)\b",
    re.IGNORECASE,
)


def last_score(output: str) -> float | None:
    found = _SCORE.findall(re.sub(r"\x1b\[[\d;]*m", "", output))
    return float(found[-1].replace(",", "")) if found else None


def measured(score: float | None, feedback: str = "") -> Check:
    """An answer without a finite score fails."""
    if score is None or not math.isfinite(score):
        return Check(0.0, False, f"{feedback}\nThe score is {'missing' if score is None else score}.".strip())
    return Measured.of(score, feedback)


def read_score(found: Any) -> Check:
    """What a user's function returned: a number, with or without feedback. None is no score."""
    score, feedback = found if isinstance(found, tuple | list) and len(found) == 2 else (found, "")
    if score is not None and not hasattr(score, "__float__"):
        raise InputError(f"A score's function returned {found!r:.80}. Return a number, or (number, 'feedback').")
    return measured(None if score is None else float(score), str(feedback or ""))


class FunctionMetric:
    def __init__(self, function: Callable[[str, str], Any]) -> None:
        self._function = function

    async def __call__(self, problem: str, answer: str) -> Verdict:
        found = self._function(problem, answer)
        return read_score(await found if inspect.isawaitable(found) else found)
