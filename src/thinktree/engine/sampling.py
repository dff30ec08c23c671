"""From logits to a token: temperature, top-p and min-p, and a token's rivals."""

import math
import random
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from thinktree.core.errors import ModelError
from thinktree.core.model import Token

Vector = NDArray[np.float32]
Decode = Callable[[Sequence[int]], str]

_OFFSETS = 1 << 20


def pick(logits: Vector, temperature: float, source: random.Random, top_p: float = 1, min_p: float = 0) -> int:
    """Draw by the Gumbel-max rule: unlike a walk along cumulative odds, a rounding error seldom changes its choice."""
    noisy = logits
    if temperature > 0:
        offset = source.randrange(_OFFSETS)
        noisy = logits + np.float32(temperature) * _noise(len(logits).bit_length())[offset : offset + len(logits)]
    choice = int(noisy.argmax())
    _finite(logits[choice])
    if temperature <= 0 or (top_p >= 1 and min_p <= 0):
        return choice
    top = logits.max()
    if logits[choice] < top:  # the likeliest token passes any cutoff
        kept = _kept(np.exp((logits - top) / np.float32(temperature)), top_p, min_p)
        choice = int(kept[noisy[kept].argmax()])
    return choice


def _kept(odds: Vector, top_p: float, min_p: float) -> NDArray[np.intp]:
    """The fewest tokens that make up `top_p` of the odds, less those below `min_p`. The likeliest has odds of 1."""
    total = float(odds.sum())
    kept = np.flatnonzero(odds >= max(min_p, (1 - top_p) * total / len(odds)))  # the rest cannot be in it
    kept = kept[np.argsort(-odds[kept], kind="stable")]
    return kept[: np.searchsorted(np.cumsum(odds[kept]), top_p * total) + 1] if top_p < 1 else kept


def normaliser(logits: Vector) -> float:
    """What to take from a logit to get its logprob."""
    top = _finite(logits.max())
    return top + math.log(np.exp(logits - top).sum())


def described(token: int, logits: Vector, shift: float, rivals: int, decode: Decode) -> Token:
    """A token with its logprob, and the likeliest others that could stand in its place. `shift` is the normaliser."""
    count = min(rivals + 1, len(logits))
    best = sorted(np.argpartition(logits, -count)[-count:].tolist(), key=lambda other: (-logits[other], other))
    others = [other for other in best if other != token and logits[other] > -np.inf][:rivals]
    own, *rest = (Token(each, decode([each]), float(logits[each]) - shift) for each in (token, *others))
    return own._replace(rivals=tuple(rest))


@cache
def _noise(bits: int) -> Vector:
    """A window into a fixed table costs nothing, where fresh noise for a whole vocabulary costs a millisecond."""
    return np.random.default_rng(0).gumbel(size=_OFFSETS + (1 << bits)).astype(np.float32)


def _finite(logit: np.float32) -> float:
    if not np.isfinite(logit):
        raise ModelError("The model's logits are not numbers. Check its weights, or load it with precision='fp32'.")
    return float(logit)
