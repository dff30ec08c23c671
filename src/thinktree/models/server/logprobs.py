"""The odds of each label opening a reply, from the server's top logprobs."""

import math
import re
from collections import defaultdict
from typing import Any

from thinktree.core.text import without_thinking

_DECORATION = " \t\r\n*_`\"'“‘([#>▁Ġ"  # the last two are how tokenizers spell a space
_PLACEHOLDER = -9999  # OpenAI's logprob for a token too unlikely to measure

Position = tuple[str, list[tuple[str, Any]]]  # the token written, and the likeliest tokens with their logprobs


def label_logprobs(text: str, cut: bool, logprobs: Any, labels: tuple[str, ...]) -> dict[str, float] | None:
    """Logprobs by label, for the labels seen. None unless the reply opens with a label and its rivals are listed."""
    opening = _bare(without_thinking(text))
    names = {_bare(label): label for label in sorted(labels, key=len, reverse=True)}
    said = next((name for name in names if re.match(rf"{re.escape(name)}(?![^\W_])", opening)), None)
    if said is None and cut:
        said = _begun(opening, names)
    try:
        written, rivals = _first_word(_positions(logprobs))
        if not (said and rivals and opening.startswith(_bare(written))):
            return None
        odds: dict[str, float] = defaultdict(float)
        for token, logprob in rivals:
            word = _bare(token).rstrip(".,:;!*")
            name = said if word == _bare(written) else word if word in names else _begun(word, names)
            if name and _PLACEHOLDER < logprob < 0.001:
                odds[names[name]] += math.exp(logprob)
    except (AttributeError, LookupError, TypeError, ValueError):  # not a shape that we know
        return None
    return {label: min(math.log(chance), 0.0) for label, chance in odds.items() if chance} or None


def _bare(text: str) -> str:
    return text.lstrip(_DECORATION).rstrip().casefold()


def _begun(word: str, names: dict[str, str]) -> str | None:
    """The one label that starts so. A single letter ("I", "A") is more likely the start of a sentence."""
    begun = [name for name in names if name.startswith(word)] if len(word) > 1 else []
    return begun[0] if len(begun) == 1 else None


def _positions(logprobs: Any) -> list[Position]:
    if logprobs.get("content"):
        return [(entry["token"], _rivals(entry)) for entry in logprobs["content"]]
    tops = zip(logprobs["tokens"], logprobs["top_logprobs"], strict=False)  # Together's parallel arrays
    return [(token, list((top or {}).items())) for token, top in tops]


def _rivals(entry: dict[str, Any]) -> list[tuple[str, Any]]:
    top = [(rival["token"], rival["logprob"]) for rival in entry.get("top_logprobs") or ()]
    unlisted = top and all(token != entry["token"] for token, _ in top)
    return [*top, (entry["token"], entry["logprob"])] if unlisted else top


def _first_word(positions: list[Position]) -> Position:
    """Where the reply's first word starts: after any reasoning, and any bold or quotation marks."""
    reasoning, mark, _ = "".join(token for token, _ in positions).rpartition("</think>")
    skip = len(reasoning + mark)
    for token, rivals in positions:
        if skip <= 0 and _bare(token):
            return token, rivals
        skip -= len(token)
    return "", []
