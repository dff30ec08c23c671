"""Sequences of tokens: the units of work that a runner computes, and what each does with its logits."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from thinktree.core.errors import ModelError
from thinktree.core.model import Sample

Vector = NDArray[np.float32]

_OFFSETS = 1 << 20


class TokenSequence(ABC):
    """Tokens to compute, and the places among them whose logits are wanted."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.tokens = list(tokens)
        self.over = False  # finished, failed or cancelled
        self.on_end: Callable[[BaseException | None], None] = lambda error: None
        self.path: list[int] = []  # the trie's nodes for its first tokens,
        self.epoch = -1  # which hold until the trie next forgets something

    @abstractmethod
    def positions(self) -> Sequence[int]:
        """Where logits are to be read, in ascending order, once all the tokens are computed."""

    @abstractmethod
    def read(self, position: int, logits: Vector) -> None: ...

    def end(self, error: BaseException | None = None) -> None:
        if not self.over:
            self.over = True
            self.on_end(error)


class Draw(TokenSequence):
    """Samples one token after another."""

    def __init__(
        self,
        prompt: Sequence[int],
        *,
        seed: int,
        temperature: float,
        limit: int,
        stop: Sequence[str],
        ends: Collection[int],
        decode: Callable[[Sequence[int]], str],
    ) -> None:
        super().__init__(prompt)
        self.sample = Sample("", cut=True)
        self.drawn, self.limit = 0, limit
        self._start = len(prompt)
        self._random = random.Random(str(seed))  # as text, so that -1 and 1 differ
        self._temperature, self._ends, self._decode = temperature, ends, decode
        self._stop = [text for text in stop if text]

    def positions(self) -> Sequence[int]:
        return (len(self.tokens) - 1,)

    def read(self, position: int, logits: Vector) -> None:
        token = pick(logits, self._temperature, self._random)
        self.drawn += 1
        ended, full = token in self._ends, self.drawn >= self.limit
        if not ended:
            self.tokens.append(token)
        if ended or full or self._stop:
            text = self._decode(self.tokens[self._start :])
            stop = first_stop(text, self._stop)
            if ended or full or stop is not None:
                self.sample = Sample(text[:stop], cut=not ended and stop is None)
                self.end()


class Score(TokenSequence):
    """Reads the logprob of each token of `path` after the prompt, then of each of `last` after that."""

    def __init__(self, prompt: Sequence[int], path: Sequence[int], last: Collection[int]) -> None:
        super().__init__((*prompt, *path))
        self.logprobs: dict[int, float] = {}  # of the whole path and then this token
        self._first, self._last, self._total = len(prompt) - 1, last, 0.0

    def positions(self) -> Sequence[int]:
        return range(self._first, len(self.tokens))

    def read(self, position: int, logits: Vector) -> None:
        if position == self._first:
            self._total = 0.0  # a step that ran out of memory is read again from its start
        top = _finite(logits.max())
        self._total -= top + float(np.log(np.exp(logits - top).sum()))
        if position + 1 < len(self.tokens):
            self._total += float(logits[self.tokens[position + 1]])
        else:
            self.logprobs = {token: self._total + float(logits[token]) for token in self._last}
            self.end()


def first_stop(text: str, stops: Sequence[str]) -> int | None:
    """Where the first stop begins that has some non-blank text before it."""
    start = len(text) - len(text.lstrip()) + 1
    return min((at for stop in stops if (at := text.find(stop, start)) >= 0), default=None)


def pick(logits: Vector, temperature: float, source: random.Random) -> int:
    """Draw by the Gumbel-max rule: unlike a walk along cumulative odds, a rounding error seldom changes its choice."""
    if temperature > 0:
        offset = source.randrange(_OFFSETS)
        logits = logits + np.float32(temperature) * _noise(len(logits).bit_length())[offset : offset + len(logits)]
    choice = int(logits.argmax())
    _finite(logits[choice])
    return choice


@cache
def _noise(bits: int) -> Vector:
    """A window into a fixed table costs nothing, where fresh noise for a whole vocabulary costs a millisecond."""
    return np.random.default_rng(0).gumbel(size=_OFFSETS + (1 << bits)).astype(np.float32)


def _finite(logit: np.float32) -> float:
    if not np.isfinite(logit):
        raise ModelError("The model's logits are not numbers. Check its weights, or load it with precision='fp32'.")
    return float(logit)
