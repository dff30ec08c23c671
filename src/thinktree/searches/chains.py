"""The methods that write whole answers, and search no steps."""

import math
from collections import Counter
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.run import Run, Search, Traits

GOOD_ENOUGH = 0.9  # a judge's value at which refining stops


@dataclass(frozen=True, kw_only=True)
class Chain(Search):
    """The model reasons once, with no search."""

    traits = Traits(whole_answers=True, independent=True, judged=False, bases=["value"])
    chains: int = option("", default=1, flags=())
    direct: bool = option("", default=False, flags=())  # ask for the answer with no reasoning
    blind: bool = option("Take the most frequent answer even if another passes the check.", default=False)

    async def search(self, run: Run) -> Node | None:
        await run.attempt([run.root], self.chains, prompt=run.task.direct_prompt(run.root) if self.direct else None)
        if not self.blind or not run.finished:
            return None
        keys = [node.vote for node in run.finished]
        return run.finished[keys.index(Counter(keys).most_common(1)[0][0])]

    def size(self, depth: int) -> tuple[int, int]:
        return 1, 0


@dataclass(frozen=True, kw_only=True)
class Direct(Chain):
    """The model answers once, with no reasoning and no search."""

    chains: int = option("Answers asked for at once.", 1, 10**4, default=1, most=128, flags=["branch"])
    direct: bool = True


@dataclass(frozen=True, kw_only=True)
class SelfConsistency(Chain):
    """The model answers several times, and the commonest answer wins."""

    traits = Traits(whole_answers=True, independent=True, judged=False, votes=True, judge="consensus")
    chains: int = option("Answers.", 1, 10**4, default=8, most=128, flags=["samples", "branch"])


@dataclass(frozen=True, kw_only=True)
class BestOfN(Chain):
    """The model answers several times, and the best answer wins."""

    traits = Traits(whole_answers=True, independent=True, bases=["value", "vote"])
    chains: int = option("Answers.", 1, 10**4, default=8, most=128, flags=["samples", "branch"])


@dataclass(frozen=True, kw_only=True)
class GuardedVote(Search):
    """The model answers several times, its sums are recomputed, and the commonest answer wins."""

    traits = Traits(whole_answers=True, judged=False, judge="consensus")
    chains: int = option("Answers.", 1, 10**4, default=8, most=128, flags=["samples"])
    branch: int = option("Chains of a round, after which a settled vote stops.", 1, 10**4, default=8, most=128)

    async def search(self, run: Run) -> Node | None:
        for drawn in range(0, self.chains, self.branch):
            await run.attempt([run.root], min(self.branch, self.chains - drawn), guarded=True)
            answers = [node for node in run.finished if node.fate == "answer"]
            await run.judge(answers)
            if run.done:
                return max(answers, key=lambda node: (node.solved, node.value), default=None)
        return None

    def size(self, depth: int) -> tuple[int, int]:
        return math.ceil(self.chains / self.branch), 0


@dataclass(frozen=True, kw_only=True)
class Refine(Search):
    """The model answers, gets feedback, and tries again."""

    traits = Traits(whole_answers=True, bases=["value"], defaults={"judge_reasoning": True, "samples": 1})
    depth: int = 5  # attempts

    async def search(self, run: Run) -> None:
        latest = run.root
        for _ in range(self.depth):
            fresh = [node for node in await run.attempt([latest]) if node.answer is not None and node.fate != "merged"]
            await run.judge(fresh)
            latest = fresh[0] if fresh else latest
            if run.done or (not latest.check and latest.value >= GOOD_ENOUGH):
                return

    def size(self, depth: int) -> tuple[int, int]:
        return self.depth, self.depth


METHODS = {
    "io": Direct,
    "cot": Chain,
    "self-consistency": SelfConsistency,
    "guarded-vote": GuardedVote,
    "best-of-n": BestOfN,
    "refine": Refine,
}
