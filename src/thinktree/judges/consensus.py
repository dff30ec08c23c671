"""Values a step by how far the completions from it agree on an answer."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.answers import answer_key, vote_key
from thinktree.core.tree import Node, Score
from thinktree.judges.vote import Vote
from thinktree.runtime.growth import EMPTY
from thinktree.runtime.parts import Judge
from thinktree.runtime.run import Halted, Run

SETTLED = 0.9  # the chance that the leading answer is truly likelier than the next, at which the search stops


@dataclass
class Consensus(Judge):
    """An answer is worth its share of all the run's answers, and a step the mean worth of its completions."""

    samples: int = 2
    absolute = False

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> Sequence[Score | None]:
        unfinished = [node for node in nodes if node.answer is None]
        if unfinished and not _settled(_tally(run)):
            heats = sorted(set(temperatures))
            with contextlib.suppress(Halted):  # score what arrived; the run halts all the same
                await run.attempt(
                    unfinished, len(temperatures) // len(heats), temperatures=heats, guarded=True, rollout=True
                )
        tally, total = _tally(run), len(run.finished)
        if 2 * sum(_is_prose(node) for node in run.finished) > total and max(tally.values(), default=0) * 2 <= total:
            run.settled = "the answers are prose, which goes to a vote"
            vote = Vote()
            if unfinished:
                return [None] * len(nodes)
            return await vote.score(run, nodes, [run.plan.judge_sampler.temperature] * vote.samples)
        if _settled(tally):
            run.settled = "it is settled"
        return [_score(node, tally, total) for node in nodes]


def _is_prose(node: Node) -> bool:
    return not node.check and answer_key(node.answer or "") is None


def _tally(run: Run) -> Counter[str]:
    return Counter(vote_key(node) for node in run.finished if not node.refuted)


def _settled(tally: Counter[str]) -> bool:
    """The Beta rule of Adaptive-Consistency (Aggarwal et al. 2023), as a binomial tail."""
    first, second = [*sorted(tally.values(), reverse=True), 0, 0][:2]
    draws = first + second + 1
    return bool(sum(math.comb(draws, k) for k in range(first + 1)) / 2**draws >= SETTLED)


def _score(node: Node, tally: Counter[str], total: int) -> Score | None:
    def worth(end: Node) -> float:
        return 0.0 if end.answer is None else end.check.value if end.check else tally[vote_key(end)] / total

    if node.answer is not None:
        return Score(worth(node), worth(node) * (1 - worth(node)))
    worths = [worth(child) for child in node.children if child.attempt and child.why != EMPTY]
    return Score.of(worths)._replace(hopeless=False) if worths else None
