"""Values a step by how far the completions from it agree on an answer."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node, Score
from thinktree.judges.vote import Vote
from thinktree.runtime.builder import EMPTY
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Expansion, Judge, Judgment

SETTLED = 0.9  # the chance that the leading answer is truly likelier than the next, at which the search stops


@dataclass
class Consensus(Judge):
    """An answer's value is its share of all answers, and a step's is the mean over the replies that finish it."""

    samples: int = option("Completions of a step.", 1, 10**4, default=2, most=128)
    basis, absolute = "agreement", False

    def expansions(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Expansion]:
        unfinished, heats = [node for node in nodes if node.answer is None], sorted(set(temperatures))
        if not unfinished or _settled(_tally(run)):
            return []
        like = Expansion((), len(temperatures) // len(heats), whole=True, guarded=True, rollout=True)
        return [like._replace(parents=[node], temperature=heat) for node in unfinished for heat in heats]

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> Judgment:
        tally, total = _tally(run), len(run.finished)
        if 2 * sum(node.prose for node in run.finished) > total and max(tally.values(), default=0) * 2 <= total:
            vote, why = Vote(), "the answers are prose, which goes to a vote"
            if any(node.answer is None for node in nodes):
                return Judgment([None] * len(nodes), why)
            return Judgment(await vote.score(run, nodes, [run.temperature] * vote.samples), why)
        scores = [_score(node, tally, total) for node in nodes]
        return Judgment(scores, "it is settled" if _settled(tally) else "")


def _tally(run: Context) -> Counter[str]:
    return Counter(node.vote for node in run.finished if not node.refuted)


def _settled(tally: Counter[str]) -> bool:
    """The Beta rule of Adaptive-Consistency (Aggarwal et al. 2023), as a binomial tail."""
    first, second = [*sorted(tally.values(), reverse=True), 0, 0][:2]
    draws = first + second + 1
    return bool(sum(math.comb(draws, k) for k in range(first + 1)) / 2**draws >= SETTLED)


def _score(node: Node, tally: Counter[str], total: int) -> Score | None:
    def worth(end: Node) -> float:
        if end.answer is None:
            return 0.0
        return end.check.value if end.check else tally[end.vote] / total

    if node.answer is not None:
        return Score(worth(node), worth(node) * (1 - worth(node)))
    worths = [worth(child) for child in node.children if child.attempt and child.why != EMPTY]
    return Score.of(worths)._replace(hopeless=False) if worths else None
