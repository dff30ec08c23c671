"""Distinct Leaf Enumeration (after arXiv 2604.20500): a search over the tokens at which the model was in doubt."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run, Search, Traits

RIVALS = 3  # noted for each token
LEAST = math.log(0.03)  # logprob of a rival that is worth a branch


class Forks:
    """The branches not yet taken, by the probability of the text up to and with their first token."""

    def __init__(self, run: Run) -> None:
        self._root, self._heap = run.root, list[tuple[float, int, int, int, Node]]()
        self.greedy = Expansion([run.root], whole=True, temperature=0, guarded=True, rivals=RIVALS)

    def note(self, leaves: Iterable[Node], start: int = 0) -> None:
        """The branches before `start` belong to the leaf's parent."""
        for leaf in leaves:
            before = sum(token.logprob for token in leaf.tokens[:start])
            for at, token in enumerate(leaf.tokens[start:], start):
                for rank, rival in enumerate(token.rivals):
                    if rival.logprob >= LEAST and rival.text and rival.text.strip() != token.text.strip():
                        heapq.heappush(self._heap, (-before - rival.logprob, leaf.id, at, rank, leaf))
                before += token.logprob

    def take(self, n: int) -> list[Expansion]:
        wave = []
        for *_, at, rank, leaf in [heapq.heappop(self._heap) for _ in range(min(n, len(self._heap)))]:
            token, parent = leaf.tokens[at], self._root if leaf.answer is None else leaf
            rival = token.rivals[rank]
            author = f"token {at + 1}: {rival.text!r} ({math.exp(rival.logprob):.0%}) in place of {token.text!r}"
            wave.append(self.greedy._replace(parents=[parent], after=(*leaf.tokens[:at], rival), author=author))
        return wave


@dataclass(frozen=True, kw_only=True)
class TokenTree(Search):
    """The model answers greedily, then goes on from the likeliest token that it did not take, and so on."""

    traits = Traits(whole_answers=True, judged=False, judge="consensus", needs=["tokens"])
    leaves: int = option("Answers.", 1, 10**4, default=8, most=128, flags=["samples"])
    branch: int = option("Branches of a round, after which a settled vote stops.", 1, 10**4, default=2, most=128)

    async def search(self, run: Run) -> None:
        forks, left = Forks(run), self.leaves
        wave = [forks.greedy]
        while wave and not run.done:
            for expansion, leaves in zip(wave, await run.grow(wave), strict=True):
                forks.note(leaves, len(expansion.after))
            left -= len(wave)
            wave = forks.take(min(self.branch, left))
            await run.judge([node for node in run.finished if node.fate == "answer"])

    def size(self, depth: int) -> tuple[int, int]:
        return self.leaves, 0
