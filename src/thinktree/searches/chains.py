"""The methods that write whole answers, and search no steps."""

from collections import Counter
from dataclasses import dataclass

from thinktree.core.answers import vote_key
from thinktree.core.tree import Node
from thinktree.runtime.parts import Search
from thinktree.runtime.run import Run

GOOD_ENOUGH = 0.9  # a judge's value at which refining stops


@dataclass(frozen=True, kw_only=True)
class Chains(Search):
    """Independent chains of thought. The run's judge picks among their answers."""

    chains: int = 1
    direct: bool = False  # ask for the answer with no reasoning
    blind: bool = False  # take the most frequent answer even if another passes the check, as the papers do

    async def search(self, run: Run) -> Node | None:
        await run.attempt([run.root], self.chains, prompt=run.task.direct_prompt(run.root) if self.direct else None)
        if not self.blind or not run.finished:
            return None
        keys = [vote_key(node) for node in run.finished]
        return run.finished[keys.index(Counter(keys).most_common(1)[0][0])]

    def size(self, depth: int) -> tuple[int, int]:
        return 1, 0


@dataclass(frozen=True, kw_only=True)
class GuardedVote(Search):
    """Chains that the guardrail has repaired, drawn in rounds until their vote is settled."""

    chains: int = 8
    branch: int = 8  # of a round

    async def search(self, run: Run) -> Node | None:
        for drawn in range(0, self.chains, self.branch):
            await run.attempt([run.root], min(self.branch, self.chains - drawn), guarded=True)
            answers = [node for node in run.finished if node.fate == "answer"]
            await run.judge(answers)
            if run.done:
                return max(answers, key=lambda node: (node.solved, node.value), default=None)
        return None

    def size(self, depth: int) -> tuple[int, int]:
        return -(-self.chains // self.branch), 0


@dataclass(frozen=True, kw_only=True)
class Refine(Search):
    """Answer, get the check's or the judge's feedback, and revise."""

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
