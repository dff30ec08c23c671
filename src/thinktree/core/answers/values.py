"""Finds the one value that a reply settles on, among its drafts, examples and citations.

It is chosen before it is checked. If it does not fit, the reply is wrong: no other part of the reply stands in for it.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from thinktree.core.answers import exact_json
from thinktree.core.errors import Illegal

MOST = 1000  # pieces of JSON in a reply

_OPENS = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"\[\]{]|true|false|null)')
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_MARK = re.compile(r"(?i)(\*\*)?(?:final )?\banswer(?:(\*\*)?:| is\b:?)(?(1)(\*\*)?)")
_FRESH_START = re.compile(r'(?im)^(?:```|\W{0,4}(?:final )?answer\**:|\{"(?:reasoning|answer)")')
_ANSWER_KEY = re.compile(r'"answer"\s*:\s*')
_FILLER = re.compile(r"(?:[\s*`$.,:]|json|\\boxed\{)*+")
_CORRECTS = re.compile(
    r"(?i)\b(?:wait|actually|sorry|oops|correct(?:ion|ed)|wrong|incorrect|mistake|scratch that|I mean"
    r"|second thoughts?|take (?:that|it) back|should be|final(?:ly)?)\b|\bno[,.:!]"
)
_WITHDRAWS = re.compile(r"(?i)\b(?:that(?:'s| is| was) (?:wrong|incorrect|not right)|scratch that|take that back)\b")
_DENIES = re.compile(r"(?i)\b(?:not|rather than|instead of)[\s`*]*\Z")


class Standing(IntEnum):
    CITATION = 0  # as [2] in a sentence
    IN_PROSE = 1
    ALONE = 2  # on lines of its own
    DECLARED = 3  # after 'Answer:', or under the key "answer"


class Piece(NamedTuple):
    start: int
    end: int
    value: Any
    broken: bool = False


def final_json(reply: str, wanted: Callable[[Any], bool] = lambda _: True) -> Piece | None:
    """None if the answer is in words. `wanted` tells the kinds of value that count where nothing declares them."""
    chosen, standing, in_doubt = None, Standing.CITATION, False
    pieces = _pieces(reply)
    for piece, before in zip(pieces, _prose(reply, pieces), strict=False):
        own = _standing(reply, piece, before)
        if _DENIES.search(before[-40:]) or (own < Standing.DECLARED and not wanted(piece.value)):
            continue
        if not chosen or _CORRECTS.search(reply, chosen.end, piece.start):
            chosen, standing, in_doubt = piece, max(own, standing), False
        elif own > standing or own == standing >= Standing.ALONE:
            chosen, standing, in_doubt = piece, own, False
        elif own == standing and piece.value != chosen.value:
            in_doubt = True
    if not chosen or _overrules(
        _prose(reply, [piece for piece in pieces if piece.start >= chosen.start])[1:], standing
    ):
        return None
    if in_doubt:
        raise Illegal("it gives several values, and does not say which is the answer")
    if chosen.broken:
        raise Illegal("its JSON is cut off or malformed")
    return chosen


def final_words(reply: str) -> str | None:
    """All that follows the last 'Answer:', with its punctuation: the star of A* is no markup."""
    marks = [*_MARK.finditer(reply)]
    if not marks:
        return None
    last = marks[-1]
    words = reply[last.end() :].strip()
    is_inside_bold = last[1] and not (last[2] or last[3])
    return re.sub(r"(?m)\*\*(?=\.?$)", "", words, count=1) if is_inside_bold else words


def is_taken_back(words: str) -> bool:
    return bool(_WITHDRAWS.search(words))


def _overrules(afterwards: list[str], standing: Standing) -> bool:
    """Whether the words after a value give another answer."""
    text = " ".join(afterwards)
    for mark in _MARK.finditer(text):
        if ":" in mark[0] or standing < Standing.ALONE or _CORRECTS.search(text, 0, mark.end()):
            return True
    if is_taken_back(text):
        raise Illegal("it takes its answer back, and gives no other")
    return False


def _standing(reply: str, piece: Piece, before: str) -> Standing:
    text = reply[piece.start : piece.end]
    is_marked = any(_FILLER.fullmatch(before, mark.end()) for mark in _MARK.finditer(before))
    if is_marked or re.match(r'\{\s*"(?:reasoning|answer)"', text) or (text[0] == "{" and _has_answer(piece.value)):
        return Standing.DECLARED
    line = reply[: piece.start].rpartition("\n")[2] + reply[piece.end :].partition("\n")[0]
    if _FILLER.fullmatch(line):
        return Standing.ALONE
    return Standing.CITATION if re.fullmatch(r"\[\d+\]", text) else Standing.IN_PROSE


def _has_answer(value: Any) -> bool:
    return isinstance(value, dict) and "answer" in value


def _prose(reply: str, pieces: list[Piece]) -> list[str]:
    """The text before each piece, and after the last."""
    starts = [0, *(piece.end for piece in pieces)]
    ends = [*(piece.start for piece in pieces), len(reply)]
    return [reply[start:end] for start, end in zip(starts, ends, strict=True)]


def _pieces(reply: str) -> list[Piece]:
    """The outermost objects and arrays. What is inside a broken one is not an answer."""
    pieces, at = list[Piece](), 0
    while opening := _OPENS.search(reply, at):
        if len(pieces) == MOST:
            raise Illegal(f"it has more than {MOST} pieces of JSON")
        try:
            value, end = exact_json.decode(reply, opening.start())
            pieces.append(Piece(opening.start(), end, value))
        except ValueError:
            pieces.append(_broken(reply, opening.start()))
        at = pieces[-1].end
    return pieces


def _broken(reply: str, start: int) -> Piece:
    is_object = reply[start] == "{"
    restart = (_FRESH_START if is_object else _MARK).search(reply, start + 1)
    limit = restart.start() if restart else len(reply)
    end = next(_closings(reply, start, limit), limit)
    text = reply[start:end].rstrip()
    if re.match(r'\{\s*"(?:reasoning|answer)"', text) and (key := _ANSWER_KEY.search(text)):
        if bare := re.fullmatch(r"([^\W\d][\w +#-]*?)\s*\}", text[key.end() :]):  # a word without its quotes
            return Piece(start, end, {"answer": bare[1]})
        with contextlib.suppress(ValueError):  # only the reasoning is malformed
            value, after = exact_json.decode(text, key.end())
            if text[after:].strip(" \n,") == "}":
                return Piece(start, end, {"reasoning": "", "answer": value})
    return Piece(start, end, {} if is_object else [], broken=True)


def _closings(reply: str, start: int, limit: int) -> Iterator[int]:
    depth = 0
    for token in _TOKEN.finditer(reply, start, limit):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if not depth:
            yield token.end()
