"""Tree of Uncertain Thoughts (Mo and Xin 2023): judge at many temperatures, and distrust values that vary."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from thinktree.core.errors import InputError
from thinktree.core.tree import Node
from thinktree.runtime.run import Run
from thinktree.searches.beam import Beam
from thinktree.searches.dfs import DepthFirst

log = logging.getLogger("thinktree")

COOLEST, HOTTEST = 0.2, 1.4
MAX_VARIANCE = 0.25  # of anything in [0, 1]
FIRST_SAMPLES = 2
# Standard errors from the cut within which a state is in doubt. Few states lead, so making sure of them is cheap.
DOUBT_ABOVE, DOUBT_BELOW = 4.0, 1.2


@dataclass(frozen=True, kw_only=True)
class _Uncertain:
    samples: int = 20
    spread: bool = True  # off: every judgment at the run's temperature
    use_uncertainty: bool = True  # off: decide by the mean alone
    adaptive: bool = False

    def temperatures(self, run: Run) -> list[float]:
        """Evenly spaced, in an order whose every beginning covers the range."""
        if not self.spread or self.samples == 1:
            return [run.plan.judge_sampler.temperature] * self.samples
        order = sorted(range(self.samples), key=lambda i: f"{i:016b}"[::-1])
        return [round(COOLEST + (HOTTEST - COOLEST) * i / (self.samples - 1), 3) for i in order]

    async def sample(self, run: Run, nodes: Sequence[Node], cut: Callable[[], float | None]) -> None:
        """Judge each node at every temperature or, adaptively, until it is clearly on one side of the cut."""
        temperatures = self.temperatures(run)
        if not self.adaptive:
            await run.judge(nodes, temperatures)
        else:
            await self._sample_adaptively(run, nodes, temperatures, cut)
        model = run.plan.judge_sampler.model
        if self.spread and not model.honours_temperature:
            log.warning("%s takes no temperature, so TouT's judgments are no longer spread over a range.", model.name)

    async def _sample_adaptively(
        self, run: Run, nodes: Sequence[Node], temperatures: list[float], cut: Callable[[], float | None]
    ) -> None:
        if not run.plan.judge.absolute:
            raise InputError(
                "--adaptive adds up judgments of one state, which this judge cannot give. Use --judge value."
            )
        run.spread = temperatures
        taken = dict.fromkeys(nodes, 0)
        doubtful = list(nodes)
        while doubtful and not run.done:
            fewest = min(taken[node] for node in doubtful)
            wave = [node for node in doubtful if taken[node] == fewest]
            batch = temperatures[fewest : fewest + max(FIRST_SAMPLES, fewest // 2)]
            await run.judge(wave, batch)
            taken.update(dict.fromkeys(wave, fewest + len(batch)))
            line = cut()
            doubtful = [n for n in nodes if taken[n] < self.samples and line is not None and _in_doubt(n, line)]


def _in_doubt(node: Node, cut: float) -> bool:
    if not node.score or not (n := len(node.score.samples)):
        return False  # decided by a rule, or computed exactly
    variance = (n * node.score.variance + MAX_VARIANCE / 2) / (n + 1)  # a few equal judgments do not prove certainty
    return abs(node.value - cut) <= (DOUBT_ABOVE if node.value > cut else DOUBT_BELOW) * math.sqrt(variance / n)


def _variance(node: Node) -> float:
    return node.score.variance if node.score and not node.check else 0.0


@dataclass(frozen=True, kw_only=True)
class UncertainBeam(_Uncertain, Beam):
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
    threshold: float | None = 0.2
    max_uncertainty: float = 0.2

    async def judge(self, run: Run, nodes: Sequence[Node]) -> None:
        await self.sample(run, nodes, lambda: self.threshold)

    def objection(self, node: Node) -> str | None:
        if self.use_uncertainty and _variance(node) >= self.max_uncertainty:
            return f"its uncertainty of {_variance(node):.2f} is not below {self.max_uncertainty}"
        return DepthFirst.objection(self, node)
