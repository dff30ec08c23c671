"""Which of a line's numbers is the score. It is the last, unless that only says how the score was measured."""

import re
from collections.abc import Sequence

Number = re.Match[str]

_SAMPLES = r"(?:examples?|samples?|cases|instances|questions|rows|runs|trials|folds|seeds|observations)\b(?!/| per\b)"
_NAMED = r"[\"']?\s*[=:]?\s*$"
_SIZE_BEFORE = re.compile(rf"(?i)(?<![\w/-])(?:n|support|sample[ _]size|(?:n_?|num_)?{_SAMPLES}){_NAMED}")
_STAGE_BEFORE = re.compile(rf"(?i)(?<![\w/-])(?:seed|epoch|step|iter|iteration|run|fold|trial){_NAMED}")
_SAMPLES_AFTER = re.compile(rf"(?i) (?:[a-z-]+ )?{_SAMPLES}")
_OVER = re.compile(r"(?i)(?:\b(?:on|over|across|among|per|out of)|% of) (?:all |the )?$")
_PREPOSITIONS = "in|after|with|for|at|on|over|using|within|of"
_ASIDE = re.compile(rf"(?i)\b(?:in|after|with|for|at|on|using|within|took|std|stdev|stddev|sd|stderr|se|p){_NAMED}")
_COUNTED = re.compile(rf"(?i) (?!(?:{_PREPOSITIONS})\b)[^\W\d_]{{2}}")
_OPEN_BRACKET = re.compile(r"\s[(\[][^()\[\]]*$")
_NEAR = 100  # characters beside a number in which words about it are looked for


def score_among(numbers: Sequence[Number]) -> Number | None:
    """The score, of one line's numbers. None if more than one may be meant."""
    last = numbers[-1]
    scores = [number for number in numbers if not _is_setting(number)] or [last]
    if len(scores) == 1:
        return scores[0]
    if scores[-1] is not last:
        return None
    rivals = [number for number in scores[:-1] if not _is_count(number)]
    if rivals and _ASIDE.search(_before(last)):
        return None
    bracket = _OPEN_BRACKET.search(last.string, 0, last.start())
    if bracket and any(rival.start() < bracket.start() for rival in rivals):
        return last if _spells_out(last, rivals[-1]) else None
    return last


def is_sample_size(number: Number) -> bool:
    """As in "n=200" and "on 200 examples", which are no score even on a line of their own."""
    before = _before(number)
    named = re.search(rf"(?i)(?<![\w/-])n{_NAMED}", before)
    return _is_whole(number) and bool(named or (_OVER.search(before) and _SAMPLES_AFTER.match(_after(number))))


def _is_setting(number: Number) -> bool:
    """Whether the words beside it make it the size of a sample, a seed, or a stage such as an epoch."""
    before, after = _before(number), _after(number)
    if _STAGE_BEFORE.search(before):
        return bool(re.fullmatch(r"\d+(?:/\d+)?", number[0]))
    if not _is_whole(number) or after.startswith("%"):
        return False
    return bool(_SIZE_BEFORE.search(before) or _SAMPLES_AFTER.match(after) or _OVER.search(before))


def _is_count(number: Number) -> bool:
    """As in "3 passed in 0.5s", where what is counted does not compete with the time."""
    return _is_whole(number) and bool(_COUNTED.match(_after(number)))


def _spells_out(fraction: Number, share: Number) -> bool:
    """As in "93% (186/200)", where both say the same."""
    parts = re.fullmatch(r"(\d{1,9}) ?/ ?([1-9]\d{0,8})", fraction[0])
    if not parts or not re.fullmatch(r"\d+(?:\.\d+)?", share[0]):
        return False
    scale = 100 if _after(share).lstrip().startswith("%") else 1
    rounding = 10 ** -len(share[0].partition(".")[2])
    return bool(abs(scale * int(parts[1]) / int(parts[2]) - float(share[0])) <= rounding)


def _is_whole(number: Number) -> bool:
    return bool(re.fullmatch(r"\d+|\d{1,3}(?:[,'_]\d{3})+", number[0]))


def _before(number: Number) -> str:
    return number.string[max(number.start() - _NEAR, 0) : number.start()]


def _after(number: Number) -> str:
    return number.string[number.end() : number.end() + _NEAR]
