"""Distinct Leaf Enumeration (after arXiv 2604.20500): a search over the tokens at which the model was in doubt."""

import math
from dataclasses import dataclass

from thinktree.core.model import Token
from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.forks import Forks
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run, Search, Traits

RIVALS = 3  # noted for each token
LEAST = math.log(0.03)  # logprob of a rival that is worth a branch


@dataclass(frozen=True, kw_only=True)
class TokenTree(Search):
    """The model answers greedily, then goes on from the likeliest token that it did not take, and so on."""

    traits = Traits(whole_answers=True, judged=False, judge="consensus", needs=["tokens"])
    leaves: int = option("Answers.", 1, 10**4, default=8, most=128, flags=["samples"])
    branch: int = option("Branches of a round, after which a settled vote stops.", 1, 10**4, default=2, most=128)

    async def search(self, run: Run) -> None:
        greedy = Expansion([run.root], whole=True, temperature=0, guarded=True, rivals=RIVALS)
        forks, wave, left = Forks[Node](LEAST), [greedy], self.leaves
        while wave and not run.done:
            for expansion, leaves in zip(wave, await run.grow(wave), strict=True):
                for leaf in leaves:
                    forks.note(leaf, leaf.tokens, len(expansion.after))
            left -= len(wave)
            wave = [_branch(greedy, *fork) for fork in forks.take(min(self.branch, left))]
            await run.judge([node for node in run.finished if node.fate == "answer"])

    def size(self, depth: int) -> tuple[int, int]:
        return self.leaves, 0


def _branch(greedy: Expansion, leaf: Node, after: tuple[Token, ...]) -> Expansion:
    rival, token = after[-1], leaf.tokens[len(after) - 1]
    author = f"token {len(after)}: {rival.text!r} ({math.exp(rival.logprob):.0%}) in place of {token.text!r}"
    return greedy._replace(parents=greedy.parents if leaf.answer is None else [leaf], after=after, author=author)


METHODS = {"token-tree": TokenTree}
