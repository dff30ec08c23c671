"""Judges that call no model."""

import inspect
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
        return [Score(value := float(run.task.oracle(node.state)), hopeless=value == 0) for node in nodes]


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
    samples: int = 1
    asks_model = False

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        async def one(node: Node) -> Score:
            values = [self.function(node.problem, node.steps) for _ in temperatures]
            return Score.of([_value(await value if inspect.isawaitable(value) else value) for value in values])

        return await run.gather([one(node) for node in nodes])


def _value(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"The judge returned {value!r:.80}. It must return a number from 0 to 1.")
    return float(value)
