"""Distinct Leaf Enumeration (after arXiv 2604.20500): a model's replies in order of likelihood, none of them twice."""

import heapq
import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from thinktree.core.errors import InputError
from thinktree.core.model import Token
from thinktree.core.prompts import Prompt
from thinktree.core.tree import Node
from thinktree.runtime.context import Context
from thinktree.runtime.sampler import Ask, Completion

T = TypeVar("T")

RIVALS = 8  # noted for each token of a short reply


class Forks(Generic[T]):
    """The branches not yet taken, by the probability of the text up to and with their first token."""

    def __init__(self, least: float = -math.inf) -> None:
        """`least` is the logprob of a rival that is worth a branch."""
        self._least, self._heap = least, list[tuple[float, int, int, int]]()
        self._leaves: list[tuple[T, Sequence[Token]]] = []

    def note(self, leaf: T, tokens: Sequence[Token], start: int = 0) -> None:
        """The branches before `start` belong to the leaf's parent."""
        before = sum(token.logprob for token in tokens[:start])
        for at, token in enumerate(tokens[start:], start):
            for rank, rival in enumerate(token.rivals):
                if rival.logprob >= self._least and rival.text and rival.text.strip() != token.text.strip():
                    heapq.heappush(self._heap, (-before - rival.logprob, len(self._leaves), at, rank))
            before += token.logprob
        self._leaves.append((leaf, tokens))

    def take(self, n: int) -> list[tuple[T, tuple[Token, ...]]]:
        """Each branch's leaf and opening tokens, of which the last is the rival."""
        taken = []
        for _, which, at, rank in [heapq.heappop(self._heap) for _ in range(min(n, len(self._heap)))]:
            leaf, tokens = self._leaves[which]
            taken.append((leaf, (*tokens[:at], tokens[at].rivals[rank])))
        return taken


class _Leaves:
    def __init__(self) -> None:
        self.found, self.forks, self.asked = list[Completion](), Forks[None](), 0

    def openings(self, n: int) -> list[tuple[Token, ...]]:
        """Of one round. It grows with what is known, since each leaf may show a likelier branch than those waiting."""
        if not self.asked:
            taken = [tuple[Token, ...]()]
        else:
            taken = [tokens for _, tokens in self.forks.take(min(n - self.asked, 2 * self.asked))]
        self.asked += len(taken)
        return taken


def probability(reply: Completion) -> float:
    return math.exp(sum(token.logprob for token in reply.tokens))


async def likeliest(run: Context, role: str, wanted: Sequence[tuple[Node, Prompt, int]]) -> list[list[Completion]]:
    """At least n replies to each prompt, if it has as many, in the order found. A run buys each of them once."""
    model = run.model(role)
    if "tokens" not in model.capabilities:
        raise InputError(f"{model.name} gives no probabilities of tokens. Use --proposer list and --judge value.")
    leaves = [run.memo.setdefault((id(model), prompt), _Leaves()) for _, prompt, _ in wanted]
    while wave := [
        (own, after, Ask([node], prompt, 1, 0, rivals=RIVALS, after=tuple([token.id for token in after])))
        for own, (node, prompt, n) in zip(leaves, wanted, strict=True)
        for after in own.openings(n)
    ]:
        for (own, after, _), replies in zip(wave, await run.ask(role, [ask for *_, ask in wave]), strict=True):
            for reply in replies:
                own.found.append(reply._replace(tokens=after + reply.tokens))
                own.forks.note(None, after + reply.tokens, len(after))
    return [own.found for own in leaves]
