"""Reads a judge's reply. None is an unreadable reply, which is not a bad verdict."""

import re
from collections.abc import Iterable

from thinktree.core.text import without_thinking

_NEGATED = re.compile(r"(?:\bnot|n't|n’t|\bnever|\bhardly)(?: +(?:so|very|quite|too|really|entirely|at all|be))* +$")
_AS_ASKED = re.compile(r"best choice is\W{1,6}(?:choice\W{0,3})?(\d{1,6})(?!\.?\d)")
_CHOICE = re.compile(r"\b(?:best|choose|pick|winner|vote|answer)\b[^\d\n.]{0,40}(\d{1,6})(?!\.?\d)")
_CHOICE_FIRST = re.compile(r"(\d{1,6})\W{0,4} (?:is|seems|looks) (?:the )?(?:best|most promising)")


def read_label(reply: str, labels: Iterable[str]) -> str | None:
    """The label that the reply ends on."""
    by_text = {label.casefold(): label for label in labels}
    text = re.sub(r"[*`]", "", without_thinking(reply)[-2000:]).casefold()
    text = re.sub(r"(?<=\d) ?(?:/|out of) ?\d+", "", text) if all(map(str.isdigit, by_text)) else text
    text = re.sub(r"^\s*(?:sure[,!] (?=\S)|sure\. (?=let|here|i\b))", "", text)  # a pleasantry, not a verdict
    options = "|".join(map(re.escape, sorted(by_text, key=len, reverse=True)))
    found = list(re.finditer(rf"(?<![^\W_])(?<!\d\.)(?:{options})(?![^\W_])", text))
    if (
        found
        and "\n" not in text.strip()
        and re.match(r"\s*[.,:!] ", text[found[0].end() :])
        and not text[: found[0].start()].strip()
    ):
        return by_text[found[0][0]]  # a verdict first, then its reason
    if not found or _NEGATED.search(text[: found[-1].start()][-60:]):
        return None
    return by_text[found[-1][0]]


def read_choice(reply: str, candidates: int) -> int | None:
    """The candidate that a voter chose, counted from 1."""
    text = without_thinking(reply)[-2000:].casefold().strip()
    found = sorted([*_CHOICE.finditer(text), *_CHOICE_FIRST.finditer(text)], key=lambda match: match.end())
    found = list(_AS_ASKED.finditer(text)) or found
    match = found[-1] if found else re.fullmatch(r"\W*(?:choice\W*)?(\d{1,6})\W*", text.rpartition("\n")[2])
    return int(match[1]) if match and 1 <= int(match[1]) <= candidates else None
