"""Judges that call no model."""

import inspect
import numbers
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.core.tree import Node, Score
from thinktree.runtime.parts import Judge
from thinktree.runtime.run import Run

JudgeFunction = Callable[[str, list[str]], float | Awaitable[float]]


class Oracle(Judge):
    """The exact value, to show what a proposer could reach. Its results are not the model's."""

    infallible = True

    def suit(self, task: Task) -> None:
        if not task.has("oracle"):
            raise InputError(
                f"The judge 'oracle' needs a task that can compute a state's exact value, and '{task.name}' cannot. "
                "Use --judge value or vote, or give the task an oracle() method."
            )

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score]:
        return [Score(value := float(run.task.oracle(node.state)), hopeless=value == 0) for node in nodes]


class Random(Judge):
    """A control: what a search finds with no judgment at all."""

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score]:
        return [Score(run.random.random()) for _ in nodes]


class Tests(Judge):
    """Leaves every value to the check, which has already run on each whole answer."""

    def suit(self, task: Task) -> None:
        if not task.whole_answers:
            raise InputError(
                f"The judge 'tests' scores whole answers, and the thoughts of '{task.name}' are steps. "
                "Use --judge value, vote or consensus; or use it with --task code, or on a question with --check."
            )

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[None]:
        return [None] * len(nodes)


@dataclass
class FunctionJudge(Judge):
    """The user's `judge(problem, steps) -> float`, sync or async."""

    function: JudgeFunction

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        async def one(node: Node) -> Score:
            values = [self.function(node.problem, node.steps) for _ in temperatures]
            return Score.of([_value(await value if inspect.isawaitable(value) else value) for value in values])

        return await run.gateway.clock.gather([one(node) for node in nodes])


def _value(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"The judge returned {value!r:.80}. It must return a number from 0 to 1.")
    return float(value)
