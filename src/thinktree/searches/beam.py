"""Breadth-first Tree of Thoughts (Yao et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.run import Run, Search, Traits


@dataclass(frozen=True, kw_only=True)
class Beam(Search):
    """At each step, the search goes on from the best few thoughts."""

    traits = Traits(beam=True)
    width: int = option("States kept.", 1, 10**6, default=3, most=32)
    branch: int = option("Thoughts asked of a state.", 1, 10**4, default=3, most=128)

    async def search(self, run: Run) -> None:
        frontier = [run.root]
        while frontier and not run.done:
            children = await run.expand(frontier, self.branch)
            await self.judge(run, children)
            if not run.done:
                frontier = run.keep_best(children, self.width, by=self.rank)

    async def judge(self, run: Run, nodes: Sequence[Node]) -> None:
        await run.judge(nodes)

    def rank(self, node: Node) -> float:
        return node.value

    def size(self, depth: int) -> tuple[int, int]:
        extended = sum(min(self.width, self.branch ** min(level, 32)) for level in range(depth))
        return extended, extended * self.branch


METHODS = {"beam": Beam, "bfs": Beam}
