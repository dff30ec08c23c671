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

DOUBT = 0.01  # no judge is trusted to be surer than this, so that no weight is 0 or infinite


@dataclass(frozen=True, kw_only=True)
class Particles(Search):
    """At each step, paths are copied or dropped at random, the more often copied the better they score."""

    traits = Traits(defaults={"width": None, "branch": None})
    width: int = option("Paths.", 1, 10**6, default=8, most=32)
    branch: int | None = option("Thoughts asked at a time: 1, or 8 of a proposer that lists.", 1, 10**4, most=128)

    async def search(self, run: Run) -> None:
        particles = Counter({run.root: self.width})
        fewest = self.branch or run.batch()
        while not run.done and (moving := [node for node in particles if run.can_extend(node)]):
            grown = await run.grow([Expansion([node], max(particles[node], fewest), distinct=True) for node in moving])
            # A finished path stays, and competes. A state's particles are shared among its children, repeats too.
            mass = {n: float(k) for n, k in particles.items() if n.fate == "answer" and not run.can_extend(n)}
            for node, children in zip(moving, grown, strict=True):
                landed = [twin for twin in map(run.tree.twin, children) if twin.alive and twin.depth > node.depth]
                for twin in landed:
                    mass[twin] = mass.get(twin, 0) + particles[node] / len(landed)
            await run.judge([node for node in mass if not node.score])
            if run.done:
                return
            weights = {node: share * _odds(node) for node, share in mass.items() if not run.proven_hopeless(node)}
            particles = _resampled(weights, self.width, run.random)
            for node in mass:
                if node in particles:
                    run.keep(node, f"{particles[node]} of {count(self.width, 'path')}")
                else:
                    run.prune(node, "no path was drawn to it" if node in weights else "it cannot lead to an answer")

    def size(self, depth: int) -> tuple[int, int]:
        return depth, depth * self.width * (self.branch or 1)


def _odds(node: Node) -> float:
    """Weights in proportion to these are softmax(logit(score))."""
    value = min(max(node.value, DOUBT), 1 - DOUBT)
    return value / (1 - value)


def _resampled(weights: Mapping[Node, float], n: int, random: Random) -> Counter[Node]:
    """Systematic resampling: evenly spaced draws, so each node gets its expected number, rounded up or down."""
    nodes, edges, start = list(weights), list(itertools.accumulate(weights.values())), random.random()
    return Counter(nodes[bisect.bisect_left(edges, (start + at) / n * edges[-1])] for at in range(n if nodes else 0))
