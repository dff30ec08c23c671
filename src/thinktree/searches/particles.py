"""Particle filtering (Puri et al. 2025): extend every path by a step, then resample the paths by their scores."""

import bisect
import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

from thinktree.core.options import option
from thinktree.core.text import count
from thinktree.core.tree import Node
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run, Search, Traits

LEAST = 0.01  # a chance is kept this far from 0 and 1, so that no weight is 0 or infinite


@dataclass(frozen=True, kw_only=True)
class Particles(Search):
    """At each step, paths are copied or dropped at random, the more often copied the better they score."""

    traits = Traits(defaults={"width": None, "branch": None})
    width: int = option("Paths.", 1, 10**6, default=8, most=32)
    branch: int | None = option("Thoughts asked at a time: 1, or 8 of a proposer that lists.", 1, 10**4, most=128)
    trust: float = option("The chance that a step which is judged sure is right.", 0, 1, default=0.6)

    async def search(self, run: Run) -> None:
        particles = Counter({run.root: self.width})
        while not run.done and any(map(run.can_extend, particles)):
            shares = await self.move(run, particles)
            await run.judge([node for node in shares if not node.score])
            if run.done:
                return
            weights = {node: share * self.odds(node) for node, share in shares.items() if not run.proven_hopeless(node)}
            particles = _resampled(weights, self.width, run.random)
            for node in shares:
                if node in particles:
                    run.keep(node, f"{particles[node]} of {count(self.width, 'path')}")
                elif node in weights:
                    run.prune(node, "no path was drawn to it")
                else:
                    run.prune(node, "it cannot lead to an answer")

    async def move(self, run: Run, particles: Counter[Node]) -> dict[Node, float]:
        """Share each state's particles among its children, repeats too. A finished path stays, and competes."""
        moving = [node for node in particles if run.can_extend(node)]
        fewest = self.branch or run.batch()
        grown = await run.grow([Expansion([node], max(particles[node], fewest), distinct=True) for node in moving])
        finished = [node for node in particles if node.fate == "answer" and not run.can_extend(node)]
        shares = {node: float(particles[node]) for node in finished}
        for node, children in zip(moving, grown, strict=True):
            landed = [twin for twin in map(run.tree.twin, children) if twin.alive and twin.depth > node.depth]
            for twin in landed:
                shares[twin] = shares.get(twin, 0) + particles[node] / len(landed)
        return shares

    def odds(self, node: Node) -> float:
        """At full trust these are the paper's weights, under which one step that is judged sure takes every path."""
        chance = min(max(self.trust * node.value, LEAST), 1 - LEAST)
        return chance / (1 - chance)

    def size(self, depth: int) -> tuple[int, int]:
        return depth, depth * self.width * (self.branch or 1)


def _resampled(weights: Mapping[Node, float], n: int, random: Random) -> Counter[Node]:
    """Systematic resampling: evenly spaced draws, so each node gets its expected number, rounded up or down."""
    start = random.random()
    if not weights:
        return Counter()
    nodes, edges = list(weights), list(itertools.accumulate(weights.values()))
    draws = [(start + at) / n * edges[-1] for at in range(n)]
    return Counter(nodes[bisect.bisect_left(edges, draw)] for draw in draws)


METHODS = {"particles": Particles}
