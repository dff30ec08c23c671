"""Runs the best candidates again, in turn with the start, so that no gain that is reported is noise."""

import contextlib
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass, field
from statistics import median

from thinktree.core.gist import pair_apart
from thinktree.core.tree import Node
from thinktree.improving.measure.baseline import NOISY, STEADY, Baseline, Stopped, runs_needed
from thinktree.improving.measure.commands import Trial, is_steady, middle
from thinktree.improving.source.files import growth, size

FINALISTS = 4
TAKEN_BACK = 4  # runs that try a finalist without some of its changes, besides the one for its comments
UPSETS = 6  # of the 64 pairs of runs, those that the start may win. Noise alone does so well 2 times in 1,000
MARGIN = 1.5  # confirming may take this many times as long as the start's runs suggest


@dataclass
class Finalist:
    node: Node
    source: Node  # the contender, before it was tidied
    is_latest: bool  # written under the latest goal
    own: list[Trial] = field(default_factory=list)
    start: list[Trial] = field(default_factory=list)  # run in turn with its own
    holdout: tuple[float, float] | None = None  # the start's score and its own
    flaw: str = ""  # empty if it is confirmed


class Finalists:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline, self._sign = baseline, baseline.commands.sign
        self.measured: list[Finalist] = []

    def contenders(self, finished: Sequence[Node]) -> list[Node]:
        """The candidates that beat the start once. The best come first, then the shortest text, then the least diff."""

        def rank(node: Node) -> tuple[float, int, tuple[int, int]]:
            diff = node.answer or ""
            return -self._sign * (node.metric or 0), growth(diff) if self._sign else 0, size(diff)

        return sorted(filter(self._contends, finished), key=rank)

    def waiting(self, finished: Sequence[Node]) -> list[Node]:
        """The contenders that might still have been measured."""
        if len(self.measured) >= FINALISTS:
            return []
        measured = {node for each in self.measured for node in (each.node, each.source)}
        return [node for node in self.contenders(finished) if node not in measured]

    def seconds_to_confirm(self, finished: Sequence[Node]) -> float:
        """What one finalist needs, by how long the start took. With no contender it is nothing."""
        if not any(map(self._contends, finished)):
            return 0.0
        starts = self.baseline.starts
        versions = 2 if self._sign else 1
        repeats = runs_needed(starts) * versions
        holdouts = 1 if is_steady(starts) else 2 * STEADY - 1
        tidying = TAKEN_BACK * _seconds(starts) if self._sign else 0
        return tidying + MARGIN * (repeats * _seconds(starts) + holdouts * _seconds(self.baseline.held_out))

    async def confirm(
        self, contenders: Sequence[Node], latest: Container[Node], tidy: Callable[[Node], Awaitable[Node]]
    ) -> None:
        """Measure them in turn, each as `tidy` leaves it, until one wins beyond doubt, or the run stops."""
        with contextlib.suppress(Stopped):
            for node in contenders[:FINALISTS]:
                finalist = Finalist(await tidy(node), node, node in latest)
                finalist.flaw = await self._repeat(finalist) or await self._hold_out(finalist)
                self.measured.append(finalist)
                if not finalist.flaw and is_steady(finalist.own) and not self.only_ties(finalist):
                    return

    def winner(self) -> Finalist | None:
        """The confirmed one with the best score. A gain on the holdout goes before a tie."""
        confirmed = [each for each in self.measured if not each.flaw and not self.level_ancestor(each)]
        return min(confirmed, key=lambda each: (self.only_ties(each), -self._sign * middle(each.own)), default=None)

    def level_ancestor(self, finalist: Finalist) -> Finalist | None:
        """One that it builds on and does not beat beyond the noise. Its own changes are then a risk for nothing."""
        for other in self.measured:
            if other.flaw or other.source not in finalist.source.lineage[:-1] or self.level_ancestor(other):
                continue
            is_its_equal = other.is_latest == finalist.is_latest and self.only_ties(other) <= self.only_ties(finalist)
            is_noisy = len(other.own) == len(finalist.own) == NOISY
            if is_its_equal and is_noisy and self._upsets(finalist.own, other.own) > UPSETS:
                return other
        return None

    def _contends(self, node: Node) -> bool:
        if node.fate != "answer":
            return False
        if not self._sign:
            return True
        return node.metric is not None and self._sign * node.metric > self._sign * middle(self.baseline.starts)

    async def _repeat(self, finalist: Finalist) -> str:
        """Its flaw, if running it again shows one."""
        own, start = finalist.own, finalist.start
        needed = runs_needed(self.baseline.starts)
        while len(own) < needed:
            if self._sign:
                start.append(await self.baseline.measure(""))
            own.append(await self.baseline.measure(finalist.node.answer or ""))
            if not all(trial.passed for trial in (own[-1], *start[-1:])):
                return "passed once, but not when it was run again"
            needed = runs_needed(own, [*self.baseline.starts, *start])
            allowed = UPSETS if needed == NOISY else 0
            if self._upsets(own, start) > allowed:
                return "was not better than the start beyond the noise when both were run again"
        return ""

    async def _hold_out(self, finalist: Finalist) -> str:
        """Its flaw, if the holdout shows one."""
        if not self.baseline.commands.holdout:
            return ""
        own, start = list[Trial](), self.baseline.held_out
        for _ in range(1 if is_steady(finalist.own) else STEADY):
            if len(start) <= len(own):
                start.append(await self.baseline.measure("", holdout=True))
            own.append(await self.baseline.measure(finalist.node.answer or "", holdout=True))
        finalist.holdout = middle(start), middle(own)
        if not all(trial.passed for trial in own):
            return "fails the holdout"
        if self._sign and self._upsets(own, start) == len(own) * len(start):
            score, before = pair_apart(middle(own), middle(start))
            return f"is worse on the holdout, at {score} against {before}"
        return ""

    def _upsets(self, own: Sequence[Trial], start: Sequence[Trial]) -> float:
        """Mann and Whitney's U: the pairs of runs that the start wins, with a tie as half."""
        gaps = [self._sign * ((ours.metric or 0) - (theirs.metric or 0)) for ours in own for theirs in start]
        return sum(gap < 0 for gap in gaps) + gaps.count(0) / 2

    def only_ties(self, finalist: Finalist) -> bool:
        """Whether it gains nothing on the holdout."""
        if not (self._sign and finalist.holdout):
            return False
        before, after = finalist.holdout
        return self._sign * after <= self._sign * before


def _seconds(trials: Sequence[Trial]) -> float:
    return median(trial.elapsed or trial.seconds for trial in trials) if trials else 0.0
