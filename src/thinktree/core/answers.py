"""Finds the answer in a reply, and tells when two answers are the same."""

import re
import unicodedata
from fractions import Fraction

from thinktree.core.text import without_bold, without_thinking

SHORT_WORDS = 8  # a longer answer is prose: two of them never agree to the letter
LONGEST = 200_000  # characters; an answer past this is wrong unread

_MARKER = re.compile(r"\banswer(?: is\b:?|\s{0,3}[:=])|^A:|^####(?= *[-$\d])", re.IGNORECASE | re.MULTILINE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,400})\}")
_FRAC = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,60})(?:\.\d{1,60})?|\.\d{1,60}"
_NUMBER = re.compile(rf"(?<![\w.])(-?)[$€£]?({_DIGITS})(?: ?/ ?([1-9]\d{{0,59}}))?(?!\d)( (?:thousand|[mb]illion))?")
_COMPOUND = re.compile(r"\d[:^-]\d|\d\.\d+\.\d|\d/\d+/\d|\\sqrt|\\pi|[√π]")  # a time, date, version or formula
# Beside a number, these change what it means, where a unit does not.
_QUALIFIED = re.compile(
    r"\b(?:not|than|[ap]\.?m|bce?|january|february|march|april|may|june|july|august|september|october|november"
    r"|december)\b|[<>]|\d[a-z]\b *[-+]|[a-z] *[-+] +\d|\d[ap]m"
)
_SCALES = {"": 1, " thousand": 10**3, " million": 10**6, " billion": 10**9}


def marked_answer(text: str) -> str | None:
    """What the last \\boxed{}, 'Answer:' or 'the answer is' gives, up to the end of its line."""
    text = without_bold(without_thinking(text))
    marks = [(box.start(), box[1]) for box in _BOXED.finditer(text)][-1:]
    for mark in list(_MARKER.finditer(text))[-1:]:
        marks.append((mark.start(), text[mark.end() :].strip().partition("\n")[0]))
    answer = max(marks)[1].strip() if marks else ""
    if answer.count("`") == 2 and answer.rstrip(".")[0] == answer.rstrip(".")[-1] == "`":
        answer = answer.rstrip(".")[1:-1]
    return answer.removesuffix(".") if len(answer.split()) <= SHORT_WORDS and answer else answer or None


def last_number(text: str) -> str | None:
    found = [match[0] for match in _NUMBER.finditer(_plain(text))]
    return found[-1] if found else None


def answer_key(answer: str) -> str | None:
    """Equal for short answers that agree, such as '$1,250.00' and '1250 dollars'. None for prose."""
    text = _plain(answer).rpartition("=")[2] if re.search(r"=\s*-?\$?[\d,.]+[ a-z.]*$", answer) else _plain(answer)
    if len(text.split()) > SHORT_WORDS:
        return None
    numbers = _numbers(text)
    if len(numbers) == 1 and not _COMPOUND.search(text) and not _QUALIFIED.search(text):
        return str(numbers[0])
    if yes_or_no := re.match(r"(yes|no)[,.!]", text):
        return yes_or_no[1]
    return " ".join(_words(text))


def same_answer(answer: str, target: str) -> bool:
    """Whether a reply gives the target: as a number where the target is one, else as normalised text."""
    if len(answer) > LONGEST:
        return False
    marked = marked_answer(answer)
    given, wanted = _plain(marked or without_thinking(answer)), _plain(marked_answer(target) or target)
    key = answer_key(wanted)
    if not (key and _NUMBER.match(wanted) and re.fullmatch(r"-?\d+(/\d+)?", key)):
        return _words(given) == _words(wanted) or (key in ("yes", "no") and answer_key(given) == key)
    numbers = _numbers(given.rpartition("=")[2] if marked else given)
    if marked and (_COMPOUND.search(given.rpartition("=")[2]) or re.search(r"\d or \W?\d", given)):
        return False  # a time or a formula, or a hedge between two answers
    return bool(numbers) and numbers[0 if marked else -1] == Fraction(key)


def _words(text: str) -> list[str]:
    words = [word.strip(".,;:!?\"'`") or word for word in text.split()]
    return words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words


def _plain(text: str) -> str:
    text = _FRAC.sub(r"\1/\2", unicodedata.normalize("NFKC", without_bold(text)))
    text = re.sub(r"\\(?:text|mathrm)\{([^{}]*)\}|\\[()\[\],!]|\\(?=[$%])", r"\1", text)
    return text.replace("−", "-").replace("⁄", "/").replace("{,}", ",").casefold().strip()


def _numbers(text: str) -> list[Fraction]:
    return [
        Fraction(sign + digits.replace(",", "")) / int(below or 1) * _SCALES[scale]
        for sign, digits, below, scale in _NUMBER.findall(text)
    ]
