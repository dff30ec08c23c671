"""How a run ended."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from thinktree.core.tree import Node


class Ending(NamedTuple):
    status: Literal["solved", "answered", "no_answer"]
    reason: str
    best: Node | None = None  # with no answer, the closest attempt
    answer: str | None = None
    figures: Mapping[str, Any] = {}  # further fields of the result
    confidence: float | None = None  # of an answer that was confirmed. That of any other is estimated from the tree
