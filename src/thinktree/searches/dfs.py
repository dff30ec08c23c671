"""Depth-first Tree of Thoughts (Yao et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.tree import Node
from thinktree.runtime.parts import Search
from thinktree.runtime.run import Run


@dataclass(frozen=True, kw_only=True)
class DepthFirst(Search):
    branch: int = 3
    steps: int = 30  # states that it may extend
    threshold: float | None = None  # by default, only what is judged impossible is pruned
    prune: bool = True
    backtrack: bool = True

    async def search(self, run: Run) -> None:
        stack, last, steps = [run.root], None, 0
        while stack and steps < self.steps and not run.done:
            node = stack.pop()
            if node.parent and node.parent is not last:
                run.backtrack(node.parent)
            if node.fate == "answer" and not run.can_extend(node):
                return  # the best path on offer has ended, and no rule says that it is wrong
            if not run.can_extend(node):
                continue
            children = await run.expand([node], self.branch)
            await self.judge(run, children)
            best_first = sorted(self.survivors(run, children), key=self.rank, reverse=True)
            stack += reversed(best_first if self.backtrack else best_first[:1])
            last, steps = node, steps + 1

    def survivors(self, run: Run, children: Sequence[Node]) -> list[Node]:
        survivors = []
        for child in children:
            if self.prune and (why := self.objection(child)):
                run.prune(child, why)
            else:
                survivors.append(child)
        return survivors

    async def judge(self, run: Run, nodes: Sequence[Node]) -> None:
        await run.judge(nodes)

    def objection(self, node: Node) -> str | None:
        if self.threshold is None:
            return "judged impossible" if node.score and node.score.hopeless else None
        if node.score and node.value <= self.threshold:
            return f"{node.value:.2f} is not above the threshold of {self.threshold}"
        return None

    def rank(self, node: Node) -> tuple[float, float]:
        return node.confidence or 0.0, node.value

    def size(self, depth: int) -> tuple[int, int]:
        return self.steps, self.steps * self.branch
