"""A score on any scale, from a command's output or from a function."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from thinktree.checks.printed import Unclear, last_score
from thinktree.core.errors import InputError
from thinktree.core.task import Verdict
from thinktree.core.text import clip
from thinktree.core.tree import Check, Measured

__all__ = ["FunctionMetric", "last_score", "measured", "read_score"]


def measured(score: float | Unclear | None, feedback: str = "") -> Check:
    """An answer without a finite score fails."""
    if isinstance(score, Unclear):
        reason = f'The score "{clip(score.text, 40)}" is ambiguous. Print it alone on the last line, like 1234.5.'
        return Check(0.0, False, f"{feedback}\n{reason}".strip())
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
