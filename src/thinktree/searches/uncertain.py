"""Tree of Uncertain Thoughts (Mo and Xin 2023): judge at many temperatures, and distrust values that vary."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.parts import TemperatureBatch
from thinktree.runtime.run import Run, Traits
from thinktree.searches.beam import Beam
from thinktree.searches.dfs import DepthFirst

COOLEST, HOTTEST = 0.2, 1.4
MAX_VARIANCE = 0.25  # of anything in [0, 1]
SAMPLES, FIRST_SAMPLES = 20, 2
# Standard errors from the cut within which a state is in doubt. Few states lead, so making sure of them is cheap.
DOUBT_ABOVE, DOUBT_BELOW = 4.0, 1.2


@dataclass(frozen=True, kw_only=True)
class _Uncertain:
    samples: int = option("Judgments of a state.", 1, 10**4, default=SAMPLES, most=128)
    spread: bool = option("Spread the judgments over temperatures.", default=True)
    use_uncertainty: bool = option("Let the variance count in the search.", default=True)
    adaptive: bool = option("Spend further judgments only on states near the cut.", default=False)

    def temperatures(self, run: Run) -> list[float]:
        """Evenly spaced, in an order whose every beginning covers the range."""
        if not self.spread or self.samples == 1:
            return [run.temperature] * self.samples
        order = sorted(range(self.samples), key=lambda i: f"{i:016b}"[::-1])
        return [round(COOLEST + (HOTTEST - COOLEST) * i / (self.samples - 1), 3) for i in order]

    async def sample(self, run: Run, nodes: Sequence[Node], cut: Callable[[], float | None]) -> None:
        """Judge each node at every temperature or, adaptively, until it is clearly on one side of the cut."""
        temperatures = self.temperatures(run)
        if not self.adaptive:
            await run.judge(nodes, temperatures)
        else:
            await self._sample_adaptively(run, nodes, temperatures, cut)

    async def _sample_adaptively(
        self, run: Run, nodes: Sequence[Node], temperatures: list[float], cut: Callable[[], float | None]
    ) -> None:
        taken = dict.fromkeys(nodes, 0)
        doubtful = list(nodes)
        while doubtful and not run.done:
            fewest = min(taken[node] for node in doubtful)
            wave = [node for node in doubtful if taken[node] == fewest]
            batch = temperatures[fewest : fewest + max(FIRST_SAMPLES, fewest // 2)]
            await run.judge(wave, TemperatureBatch(batch, temperatures))
            taken.update(dict.fromkeys(wave, fewest + len(batch)))
            line = cut()
            doubtful = [n for n in nodes if taken[n] < self.samples and line is not None and _in_doubt(n, line)]


def _in_doubt(node: Node, cut: float) -> bool:
    if not node.score or not node.score.samples:
        return False  # decided by a rule, or computed exactly
    n = len(node.score.samples)
    variance = (n * node.score.variance + MAX_VARIANCE / 2) / (n + 1)  # a few equal judgments do not prove certainty
    return abs(node.value - cut) <= (DOUBT_ABOVE if node.value > cut else DOUBT_BELOW) * math.sqrt(variance / n)


def _variance(node: Node) -> float:
    return node.score.variance if node.score and not node.check else 0.0


@dataclass(frozen=True, kw_only=True)
class UncertainBeam(_Uncertain, Beam):
    """At each step, the search goes on from the few thoughts that are judged best and most consistently."""

    traits = Traits(beam=True, bases=["value"], defaults={"samples": SAMPLES})

    async def judge(self, run: Run, nodes: Sequence[Node]) -> None:
        def cut() -> float | None:
            values = sorted((node.value for node in nodes), reverse=True)
            return (values[self.width - 1] + values[self.width]) / 2 if len(values) > self.width else None

        await self.sample(run, nodes, cut)

    def rank(self, node: Node) -> float:
        """The paper's v/u, regularised: it stays in [0, 1], and doubt can at most halve a value."""
        return node.value / (1 + _variance(node) / MAX_VARIANCE) if self.use_uncertainty else node.value


@dataclass(frozen=True, kw_only=True)
class UncertainDepthFirst(_Uncertain, DepthFirst):
    """The search follows the thought judged best and most consistently, and backtracks from dead ends."""

    traits = Traits(bases=["value"], defaults={"samples": SAMPLES})
    threshold: float | None = 0.2
    max_uncertainty: float = option("Prune at or above this variance.", 0, 1, default=0.2)

    async def judge(self, run: Run, nodes: Sequence[Node]) -> None:
        await self.sample(run, nodes, lambda: self.threshold)

    def objection(self, node: Node) -> str | None:
        if self.use_uncertainty and _variance(node) >= self.max_uncertainty:
            return f"its uncertainty of {_variance(node):.2f} is not below {self.max_uncertainty}"
        return DepthFirst.objection(self, node)


METHODS = {"tout-beam": UncertainBeam, "tout-dfs": UncertainDepthFirst}
