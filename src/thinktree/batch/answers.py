"""An answer as the value that was asked for. The progress file keeps it as text, which under a schema is JSON."""

import json
from typing import Any

from thinktree.batch.values import Number
from thinktree.checks.schema import SchemaCheck
from thinktree.checks.shape import Typed
from thinktree.config.plan import Plan


def as_kept(answer: str | None, plan: Plan) -> str | None:
    """A run gives a string without its quotes, so they are put back."""
    shape = getattr(plan.task, "shape", None)
    if answer is not None and shape and shape.is_text and _is_json(plan):
        return json.dumps(answer, ensure_ascii=False)
    return answer


def value_of(answer: str | None, plan: Plan) -> Any:
    if answer is None or not _is_json(plan):
        return answer
    try:
        return json.loads(answer, parse_float=Number)
    except ValueError:  # it failed its check
        return answer


def _is_json(plan: Plan) -> bool:
    shape = getattr(plan.task, "shape", None)
    if isinstance(shape, Typed):
        return not shape.is_text
    return shape is not None or any(isinstance(check, SchemaCheck) for check in plan.checkers)
