"""Monte Carlo tree search: select by UCT, expand, value, back up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.run import Run, Search, Traits


@dataclass(slots=True, eq=False)
class _Arm:
    """What the search knows of a node."""

    node: Node
    parent: "_Arm | None"
    visits: int = 0  # a leaf in flight counts as a visit worth nothing (a virtual loss), to steer the next one away
    total: float = 0.0
    children: list["_Arm"] = field(default_factory=list)
    leaves: int = 1  # that can be selected, at or below it: 0 for an exhausted subtree
    extended: bool = False
    best: float = 0.0  # the value of the best leaf that can be selected
    expansions: int = 0  # at or below it


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(Search):
    """The search returns again and again to the branches that have paid off, and now and then tries another."""

    traits = Traits(defaults={"width": None})  # a task's width is a beam's
    branch: int = option("Thoughts asked of a state.", 1, 10**4, default=3, most=128)
    width: int = option("Expansions in flight.", 1, 10**6, default=2, most=32)
    steps: int = option("States that may be extended.", 1, default=20, most=200)
    exploration: float = option("The constant of UCT.", default=0.7, most=100)
    backup: Literal["max", "mean"] = option("A branch is worth its best open state, or the mean of all.", default="max")
    rollout: bool = option("Value a state by a completion from it.", default=False)

    async def search(self, run: Run) -> None:
        root, steps = _Arm(run.root, None), 0
        while root.leaves and steps < self.steps and not run.done:
            leaves: dict[Node, _Arm] = {}
            while root.leaves and len(leaves) < min(self.width, self.steps - steps):
                leaf = self.select(root)
                leaves[leaf.node] = leaf
                _back_up(leaf, visits=1, total=0, leaves=-1, expansions=1)
            steps += len(leaves)
            children = await run.expand(list(leaves), self.branch)
            values = dict(zip(children, await self.values(run, children), strict=True))
            for leaf in leaves.values():
                self.grow(run, leaf, {child: values[child] for child in leaf.node.children if child in values})

    def select(self, arm: _Arm) -> _Arm:
        while arm.extended:
            worth = self.by_mean if self.backup == "mean" else self.by_max
            arm = max((child for child in arm.children if child.leaves), key=partial(worth, arm))
        return arm

    def by_mean(self, parent: _Arm, arm: _Arm) -> tuple[float, int]:
        """Plain UCT. Most children are bad, so a good state's mean falls once it is extended, and the search leaves."""
        reach = self.exploration * math.sqrt(math.log(parent.visits))
        return arm.total / arm.visits + reach / math.sqrt(arm.visits), 0

    def by_max(self, parent: _Arm, arm: _Arm) -> tuple[float, int]:
        """The bonus shrinks with the value's variance, to none where the judge is sure. A tie goes deeper."""
        variance = max(arm.best * (1 - arm.best), 0)
        bonus = math.sqrt(variance * math.log(parent.expansions + 1) / (arm.expansions + 1))
        return arm.best + self.exploration * bonus, arm.expansions

    async def values(self, run: Run, nodes: Sequence[Node]) -> list[float]:
        ends = {}
        if self.rollout and not run.done:
            for end in await run.attempt([node for node in nodes if node.answer is None], guarded=True, rollout=True):
                ends[end.parent] = run.tree.twin(end)
        valued = [ends.get(node, node) for node in nodes]
        await run.judge([node for node in dict.fromkeys(valued) if node.alive and not node.score])
        return [0.0 if end.fate == "illegal" else end.value for end in valued]

    def grow(self, run: Run, leaf: _Arm, values: dict[Node, float]) -> None:
        leaf.extended = True
        for child, value in values.items():
            child.visits = 1
            if run.proven_hopeless(child):
                run.prune(child, "it cannot lead to an answer")
            elif run.can_extend(child):
                leaf.children.append(_Arm(child, leaf, visits=1, total=value, best=value))
        # A dead end keeps its virtual loss as a real one.
        _back_up(leaf, visits=max(len(values), 1) - 1, total=sum(values.values()), leaves=len(leaf.children))

    def size(self, depth: int) -> tuple[int, int]:
        return self.steps, self.steps * self.branch


def _back_up(arm: _Arm | None, visits: int, total: float, leaves: int, expansions: int = 0) -> None:
    while arm:
        arm.node.visits = arm.visits = arm.visits + visits
        arm.total += total
        arm.leaves += leaves
        arm.expansions += expansions
        if arm.extended:
            arm.best = max((child.best for child in arm.children if child.leaves), default=0.0)
        arm = arm.parent


METHODS = {"mcts": MonteCarlo}
