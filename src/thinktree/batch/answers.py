"""An answer as the value that was asked for. A run keeps it as text, which under a schema is JSON."""

import json
from typing import Any

from thinktree.batch.values import Number
from thinktree.checks.schema import SchemaCheck
from thinktree.checks.shape import Typed
from thinktree.config.assembly import Assembly


def value_of(answer: str | None, assembly: Assembly) -> Any:
    if answer is None or not _is_json(assembly):
        return answer
    try:
        return json.loads(answer, parse_float=Number)
    except ValueError:  # it failed its check
        return answer


def _is_json(assembly: Assembly) -> bool:
    shape = getattr(assembly.plan.task, "shape", None)
    if isinstance(shape, Typed):
        return shape.schema.get("type") != "string"
    return shape is not None or any(isinstance(check, SchemaCheck) for check in assembly.plan.checkers)
