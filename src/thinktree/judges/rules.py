"""Judges that call no model."""

import inspect
import json
import numbers
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from thinktree.core.abilities import KnowsValues
from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.core.tree import Node, Score
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Judge

JudgeFunction = Callable[[str, list[str]], float | Awaitable[float]]


class Oracle(Judge):
    """Values come from an exact solver, so they show what the proposer allows and are not the model's."""

    infallible = control = True
    asks_model = False

    def suit(self, task: Task) -> None:
        if not isinstance(task, KnowsValues):
            raise InputError(
                f"The judge 'oracle' needs a task that can compute a state's exact value, and '{task.name}' cannot. "
                "Use --judge value or vote, or give the task an oracle() method."
            )

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score]:
        assert isinstance(run.task, KnowsValues)
        values = [float(run.task.oracle(node.state)) for node in nodes]
        return [Score(value, hopeless=value == 0) for value in values]


class Random(Judge):
    """Values are random, to show what a search finds with no judgment at all."""

    control = True
    asks_model = False

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score]:
        return [Score(run.random.random()) for _ in nodes]


class Tests(Judge):
    """A value is the check's own score."""

    asks_model = False

    def suit(self, task: Task) -> None:
        if not task.whole_answers:
            raise InputError(
                f"The judge 'tests' scores whole answers, and the thoughts of '{task.name}' are steps. "
                "Use --judge value, vote or consensus; or use it with --task code, or on a question with --check."
            )

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[None]:
        return [None] * len(nodes)


@dataclass
class FunctionJudge(Judge):
    """Values come from a function."""

    function: JudgeFunction  # sync or async
    version: str = ""  # changes when the function does, so that a resumed run does not trust its old values
    samples: int = 1
    asks_model = False

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        subjects = [_subject(node, len(temperatures)) for node in nodes]
        node_of = dict(zip(subjects, nodes, strict=True))

        async def look(subject: str) -> list[float]:
            return [await self._call(node_of[subject]) for _ in temperatures]

        found = await run.observe(f"judge {self.version}", subjects, look)
        return [Score.of(found[subject]) if subject in found else None for subject in subjects]

    async def _call(self, node: Node) -> float:
        value = self.function(node.problem, node.steps)
        return _value(await value if inspect.isawaitable(value) else value)


def _subject(node: Node, judgments: int) -> str:
    """A node that is judged again gets new judgments, so those that it has are counted in."""
    earlier = len(node.score.samples) if node.score else 0
    return json.dumps([node.steps, earlier, judgments])


def _value(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"The judge returned {value!r:.80}. It must return a number from 0 to 1.")
    return float(value)
