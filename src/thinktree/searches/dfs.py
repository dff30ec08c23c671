"""Depth-first Tree of Thoughts (Yao et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.run import Run, Search


@dataclass(frozen=True, kw_only=True)
class DepthFirst(Search):
    """The search follows the most promising thought, and backtracks when a path looks hopeless."""

    branch: int = option("Thoughts asked of a state.", 1, 10**4, default=3, most=128)
    steps: int = option("States that may be extended.", 1, default=30, most=200)
    threshold: float | None = option("Prune at or below this value, or else what is judged impossible.", 0, 1)
    prune: bool = option("Prune.", default=True)
    backtrack: bool = option("Backtrack.", default=True)

    async def search(self, run: Run) -> None:
        stack, last, steps = [run.root], None, 0
        by_confidence = next(iter(run.proposers.values())).leads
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
            best_first = sorted(
                self.survivors(run, children),
                key=lambda child: ((child.confidence or 0) if by_confidence else 0, child.value),
                reverse=True,
            )
            stack += reversed(best_first if self.backtrack else best_first[:1])
            last, steps = node, steps + 1

    def survivors(self, run: Run, children: Sequence[Node]) -> list[Node]:
        survivors = []
        for child in children:
            why = self.objection(child) if self.prune else None
            if why:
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

    def size(self, depth: int) -> tuple[int, int]:
        return self.steps, self.steps * self.branch


METHODS = {"dfs": DepthFirst}
