"""Judges a grid by how likely the model finds the words that still fit it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.core.tree import Node, Score
from thinktree.runtime.context import Context
from thinktree.runtime.forks import likeliest, probability
from thinktree.runtime.parts import Judge
from thinktree.tasks.crossword.task import Crossword, word_prompt

LEAVES = 3  # words that fit a clue, among which the likeliest is sought
# Of the geometric mean. One unlikely word says little: on training games, right grids often had one below 1e-9.
HOPELESS, WORTHLESS = 1e-5, 1e-8  # at which a grid is pruned, and its value is 0
FLOOR = 1e-30


@dataclass
class Fit(Judge):
    """A value rises with the mean logprob of the words placed, and of the best that fits each open clue."""

    def suit(self, task: Task) -> None:
        if not isinstance(task, Crossword):
            raise InputError(f"The judge 'fit' is for --task crossword, not {task.name}. Use --judge value.")

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        asks = [(node, word_prompt(node.state, slot), LEAVES) for node in nodes for slot in node.state.open]
        best: dict[Node, list[tuple[float, str]]] = {node: [] for node in nodes}
        for (node, *_), replies in zip(asks, await likeliest(run, "judge", asks), strict=True):
            best[node] += [max((probability(reply), reply.text) for reply in replies)] if replies else []
        return [_score(node, best[node]) for node in nodes]


def _score(node: Node, ahead: list[tuple[float, str]]) -> Score | None:
    if not ahead:
        return None
    chances = [step.confidence for step in node.lineage if step.confidence is not None] + [p for p, _ in ahead]
    least, text = min(ahead)
    mean = fmean(math.log(max(chance, FLOOR)) for chance in chances)
    feedback = f"The least likely word that would fit is {text}, at {least:.1g}."
    return Score(max(0.0, 1 - mean / math.log(WORTHLESS)), feedback=feedback, hopeless=mean < math.log(HOPELESS))
