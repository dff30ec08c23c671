"""Judges by a network's reward: one that `thinktree train judge` made, or a published reward model."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, Protocol

from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.core.tree import Node, Score
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Judge

HOPELESS = 0.005  # a calibrated value below which a state counts as judged impossible

Text = str | tuple[str, str]  # or a question and its reply


class Network(Protocol):
    async def load(self) -> None: ...

    async def rewards(self, texts: Sequence[Text], draws: int, seed: int) -> list[list[float]]: ...


def way_of_writing(task: Task) -> str:
    return "wordings" if hasattr(task, "wordings") else "steps"


def lines(task: Task, steps: Sequence[str]) -> tuple[str, ...]:
    """One step a line, so that a whole chain reads like the same steps taken one by one."""
    if task.whole_answers:
        return tuple(steps)
    return tuple([line.strip() for step in steps for line in step.splitlines() if line.strip()])


def written(task: Any, way: str, problem: str, steps: Sequence[str], state: Any) -> tuple[str, ...]:
    """The texts of a state, any one of which is enough to judge it. A change here is a new stored format."""
    return tuple(task.wordings(state)) if way == "wordings" else ("\n".join([problem, *lines(task, steps)]),)


@dataclass
class Trained(Judge):
    """A value is a trained network's estimate that a step can work.

    One judgment is exact. Several are drawn with dropout on, which gives their variance.
    """

    network: Network
    name: str
    task: str | None = None  # that it was trained for; None for a published reward model
    way: str = "chat"
    slope: float = 1.0
    offset: float = 0.0
    samples: int = 1
    version: str = ""  # changes when the weights do, so that a resumed run does not trust their old rewards
    asks_model = False

    def suit(self, task: Task) -> None:
        if self.task not in (None, task.name):
            raise InputError(
                f"The judge {self.name} was trained for the task '{self.task}', not '{task.name}'. "
                f"Use it with that task, or train one for this: thinktree train judge --task {task.name}"
            )
        if self.way == "wordings" and way_of_writing(task) != "wordings":
            raise InputError(
                f"The judge {self.name} reads a task's wordings(), and '{task.name}' has none. Train anew."
            )

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        await run.gather([self.network.load()], timed=False)
        texts = [self._texts(run.task, node) for node in nodes]
        sampled = len(temperatures) > 1 or any(node.score and node.score.samples for node in nodes)
        draws = len(temperatures) if sampled else 0
        rows = await self._rewards(run, [text for some in texts for text in some], draws)
        if not rows:
            return [None] * len(nodes)
        values = [self._values(row, texts) for row in rows]
        scores = [Score.of(each) if len(rows) == draws else Score(each[0]) for each in zip(*values, strict=True)]
        return [score._replace(hopeless=self.task is not None and score.value < HOPELESS) for score in scores]

    async def _rewards(self, run: Context, texts: Sequence[Text], draws: int) -> list[list[float]]:
        """A row of rewards for each draw. It is an observation, so a resumed run does not compute it again."""
        seed = run.random.getrandbits(63)
        wave = json.dumps([texts, draws, seed])
        found = await run.observe(f"judge {self.version}", [wave], lambda _: self.network.rewards(texts, draws, seed))
        return list(found.get(wave, []))

    def _values(self, row: Sequence[float], texts: Sequence[Sequence[Text]]) -> list[float]:
        """Each node's value, from the mean reward of its texts."""
        rewards = iter(row)
        return [self._value(fmean(islice(rewards, len(some)))) for some in texts]

    def _texts(self, task: Task, node: Node) -> Sequence[Text]:
        if self.way == "chat":
            return [(node.problem, "\n".join(node.steps))]
        return written(task, self.way, node.problem, node.steps, node.state)

    def _value(self, reward: float) -> float:
        return 1 / (1 + math.exp(min(-self.slope * reward - self.offset, 700)))
