"""Finds the answer in a reply, and tells when two answers are the same."""

import re
import unicodedata
from fractions import Fraction

from thinktree.core.text import without_bold, without_thinking
from thinktree.core.tree import Node

SHORT_WORDS = 8  # a longer answer is prose: two of them never agree to the letter
LONGEST = 200_000  # characters; an answer past this is wrong unread

# The plainest first: after 'Answer: 18', 'this answer is based on ...' is only a remark.
_MARKERS = (
    re.compile(r"\banswer\s{0,3}[:=]", re.IGNORECASE),
    re.compile(r"^(?:A:|####(?= *[-$\d]))(?=.*\s*\Z)", re.MULTILINE),
    re.compile(r"\banswer is\b:?", re.IGNORECASE),
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,400})\}")
_FRAC = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,60})(?:\.\d{1,60})?|\.\d{1,60}"
_NUMBER = re.compile(
    rf"(?<![\w.])(-?)[$€£]?(?:(\d{{1,9}}) (?=\d/\d))?({_DIGITS})(?: ?/ ?([1-9]\d{{0,59}}))?(?!\d)"
    r"( thousand| [mb]illion)?"
)
_SCALES = {"": 1, " thousand": 10**3, " million": 10**6, " billion": 10**9}
# A time, date, version or formula.
_COMPOUND = re.compile(r"\d[:^e-]\d|\d\.\d+\.\d|\d/\d+/\d|\\sqrt|\\pi|[√π]")
# What shows that a first number is not the whole answer: a sum, a list, or a hedge.
_GOES_ON = re.compile(r" ?(?:[-+*×x,;] ?|or |and )[$€£]?\d")
# Beside a number, these change what it means, where a unit does not.
_QUALIFIED = re.compile(
    r"\b(?:not|than|loss|below|decrease|[ap]\.?m|bce?|january|february|march|april|may|june|july|august|september"
    r"|october|november|december)\b|[<>]|\d[a-z]\b *[-+]|[a-z] *[-+] +\d|\d[ap]m"
)
_NAME = re.compile(r"(?!About|Approximately|Around|Exactly|Just|Only|Roughly)[A-Z][a-z]{3,} \d+")  # as in Apollo 11


def marked_answer(text: str) -> str | None:
    """What the last \\boxed{}, 'Answer:' or 'the answer is' gives, up to the end of its line."""
    text = without_bold(without_thinking(text))
    marks = [(box.start(), box[1]) for box in _BOXED.finditer(text)][-1:]
    for marker in _MARKERS[: 1 if marks else None]:
        if found := list(marker.finditer(text)):
            marks.append((found[-1].start(), text[found[-1].end() :].strip().partition("\n")[0]))
            break
    answer = max(marks)[1].strip() if marks else ""
    if len(answer.split()) <= SHORT_WORDS:
        answer = answer.removesuffix(".")
    return (answer[1:-1] if answer.count("`") == 2 and answer[0] == answer[-1] == "`" else answer) or None


def last_number(text: str) -> str | None:
    found = [match[0] for match in _NUMBER.finditer(_plain(text))]
    return found[-1] if found else None


def answer_key(answer: str) -> str | None:
    """Equal for short answers that agree, such as '$1,250.00' and '1250 dollars'. None for prose."""
    text = _result(_plain(answer))
    if len(text.split()) > SHORT_WORDS:
        return None
    numbers = _numbers(text)
    if len(numbers) == 1 and not (_COMPOUND.search(text) or _QUALIFIED.search(text) or _NAME.fullmatch(answer)):
        return str(numbers[0])
    if yes_or_no := re.match(r"(yes|no)[,.!]", text):
        return yes_or_no[1]
    return " ".join(_words(text))


def vote_key(node: Node) -> str:
    """Equal for answers that count as one in a vote. A checked answer, such as a program, counts to the letter."""
    answer = node.answer or ""
    return answer if node.check else answer_key(answer) or " ".join(answer.casefold().split())


def same_answer(answer: str, target: str) -> bool:
    """Whether a reply gives the target: as a number where the target is one, else as normalised text."""
    if len(answer) > LONGEST:
        return False
    marked = marked_answer(answer)
    given, wanted = _plain(marked or without_thinking(answer)), _plain(marked_answer(target) or target)
    key, number = answer_key(wanted), _NUMBER.match(wanted)
    is_number = key and number and re.fullmatch(r"-?\d+(/\d+)?", key) and len(wanted[number.end() :].split()) <= 1
    if not (key and is_number):
        return _words(given) == _words(wanted) or (key in ("yes", "no") and answer_key(given) == key)
    if not marked:
        return _numbers(given)[-1:] == [Fraction(key)]
    given = _result(given)
    first = _NUMBER.search(given)
    whole = first and not (_COMPOUND.search(given) or _GOES_ON.match(given, first.end()))
    return bool(whole) and _numbers(given)[0] == Fraction(key)


def _result(text: str) -> str:
    """The right side of one calculation, such as '3 * 6 = 18'. Not of 'x = 5, y = 3', which gives two things."""
    sides = text.split("=")
    is_one = len(sides) > 1 and not re.search(r"[a-z]", "".join(sides[1:-1])) and _NUMBER.match(sides[-1].strip())
    return sides[-1].strip() if is_one else text


def _words(text: str) -> list[str]:
    words = [word.strip(".,;:!?\"'`()") or word for word in text.split()]
    return words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words


def _plain(text: str) -> str:
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", without_bold(text))
    text = _FRAC.sub(r"\1/\2", unicodedata.normalize("NFKC", text))
    text = re.sub(r"\\(?:text|mathrm)\{([^{}]{0,200})\}|\\[()\[\],!]|\\(?=[$%])", r"\1", text)
    return text.translate({0x2212: "-", 0x2013: "-", 0x2044: "/"}).replace("{,}", ",").casefold().strip()


def _numbers(text: str) -> list[Fraction]:
    return [
        (int(whole or 0) + Fraction(digits.replace(",", "")) / int(below or 1)) * _SCALES[scale] * (-1 if sign else 1)
        for sign, whole, digits, below, scale in _NUMBER.findall(text)
    ]
