"""Reads a short answer as what it is: a number, an option, a date, a time, a list, a formula or a few words."""

import contextlib
import functools
import re
from collections.abc import Hashable
from datetime import datetime
from fractions import Fraction
from typing import Literal, NamedTuple

from thinktree.core.answers.notation import NUMBER, in_english, plain, values
from thinktree.core.answers.units import Unit, unit_in

SHORT_WORDS = 8  # a longer answer is prose: two of them never agree to the letter
LONGEST_FORM = 500  # characters

_LETTER = re.compile(r"(?i:(?:option|choice|letter) )?(?:\(([A-Ja-j])\)|([A-J])(?:[).:,](?!\S)|\)|$)|([a-j])\)?$)(.*)")
_TIME = re.compile(r"(?:at )?(\d\d?)(?::([0-5]\d))? ?(?:([ap])\.? ?m\.?)?")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y")
_FUNCTIONS = r"sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp|pi|abs|inf"
_MATHS = re.compile(rf"[\\^√π∞±<>≤≥=]|\d!|\b(?:{_FUNCTIONS})\b|[\w)] ?[-+*/] ?[\w(]|^-[a-z]$|\d ?[a-z(]")
# Beside a number, these change what it means, where a unit does not.
_QUALIFIED = re.compile(
    r"\b(?:not|no|than|least|most|loss|below|minus|negative|decrease|squared|cubed|root|half|or|bce?|january|february"
    r"|march|april|may|june|july|august|september|october|november|december|nicht|pas)\b|不"
)
_NAME = re.compile(  # Apollo 11, or 12 Angry Men
    r"(?!About|Approximately|Around|Exactly|Just|Only|Roughly|Total)[A-Z][a-z]{3,} \d+|\d+(?: [A-Z][a-z]+){2,}"
)
_PUNCTUATION = ",;:!?\"'`()。"  # and a full stop, but only after a word: .NET is not NET
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


class Form(NamedTuple):
    kind: Literal["number", "option", "moment", "list", "formula", "words", "prose"]
    readings: frozenset[Hashable]  # two answers are the same if they share one
    text: str = ""  # as a formula
    unit: Unit | None = None
    name: str = ""  # of what it gives, as x in 'x = 3'
    items: tuple["Form", ...] = ()

    @property
    def definite(self) -> bool:
        """It can only be an answer, where words may be a remark."""
        return self.kind not in ("words", "prose") or bool(self.readings & {"yes", "no", "true", "false"})


@functools.lru_cache(maxsize=4096)
def read_form(answer: str, english: bool = True) -> Form:
    if len(answer) > LONGEST_FORM:
        return _words(answer, "prose")
    text, name = _without_name(plain(answer).removesuffix("."))
    form = _option(text) or _moment(text.casefold()) or _number(text, english) or _list(text, english) or _formula(text)
    return form._replace(name=name) if form else _words(plain(answer))


def read_in(problem: str, answer: str) -> Form:
    return read_form(answer, in_english(problem))


def _without_name(text: str) -> tuple[str, str]:
    """The right side of 'x = 3' or '3 * 6 = 18'. Not of 'x = 5, y = 3', nor of an equation such as 'x + y = 9'."""
    *left, right = [side.strip() for side in re.split(r"(?<![<>!])=|≈|\\approx|\\in\b", text)]
    if not left or not right or any(re.search(r"[a-z]{3}|[,;]| or ", re.sub(r"\\\w+|\d,\d", "", s)) for s in left[1:]):
        return text, ""
    if variable := re.fullmatch(r"([a-zA-Z](?:_\{?\w+\}?)?|\\[a-z]+)(?:\([\w ,]*\))?", left[0]):
        return right, variable[1]
    in_symbols = re.search(r"(?<![a-zA-Z])[a-zA-Z]{1,2}(?![a-zA-Z])", re.sub(r"\\\w+|(?<=\d) x (?=\d)", "", left[0]))
    return (text if in_symbols and not re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{3}", left[0]) else right), ""


def _option(text: str) -> Form | None:
    """A letter, with or without its option's text. A lone small one may as well be a variable."""
    if not (found := _LETTER.fullmatch(text)) or re.match(r"\s*(?:,|and|or)?\s*\(?[A-J]\)?(?:$|,| and)", found[4]):
        return None
    letter = (found[1] or found[2] or found[3]).casefold()
    return Form("option", frozenset({letter}), found[4].strip())


def _moment(text: str) -> Form | None:
    if (time := _TIME.fullmatch(text)) and (time[2] or time[3]):
        hour, minute = int(time[1]), int(time[2] or 0)
        half = time[3] or ("p" if hour > 12 else "a" if time[1][0] == "0" else "")
        return (
            Form("moment", frozenset({(hour % 12, minute)}), unit=Unit(f"{half}m") if half else None)
            if hour < 24
            else None
        )
    if re.search(r"\d{4}", text):
        bare = " ".join(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,|\b(?:of|the|on)\b|(?<=[a-z])\.", " ", text).split())
        for layout in _DATES:
            with contextlib.suppress(ValueError):
                return Form("moment", frozenset({datetime.strptime(bare, layout)}))
    return None


def _number(text: str, english: bool) -> Form | None:
    if re.fullmatch(r"\\?[(\[{].*,.*[)\]}]", text):
        return None
    text = re.sub(r"^\(([^()]*)\)$", r"\1", text)
    if (word := text.casefold()) in _SPELLED:
        text = str(_SPELLED.index(word))
    numbers = [
        *NUMBER.finditer(re.sub(r"(?<=[a-z]{2})\^\{?[23]\}?|(?<= m)\^\{?[23]\}?", lambda m: "_" * len(m[0]), text))
    ]
    if len(numbers) != 1 or len(text.split()) > SHORT_WORDS or _NAME.fullmatch(text):
        return None
    number = numbers[0]
    before, after = text[: number.start()], text[number.end() :]
    unit, rest = unit_in(before + number[0], after), f"{before} {after}".casefold()
    if re.match(r"0\d", number["digits"]) or _QUALIFIED.search(rest):  # 02134 is a code, not a number
        return None
    symbols = (
        re.sub(r"\^\{?[23]\}?|(?<=[a-z])[-/](?=[a-z])|^ ?(?:st|nd|rd|th)\b|(?<=[a-z])!", "", after) if after else ""
    )
    if re.search(rf"[\\^√π∞±<>≤≥=+*/!-]|\b(?:{_FUNCTIONS})\b|\d", f"{before} {symbols}") or after.startswith(
        ("^", ":")
    ):
        return None
    if not unit and (re.match(r"[a-zA-Z(]| [b-z]$", symbols) or before.endswith("(")):
        return None
    found = values(number, english)
    readings: set[Hashable] = {*found, *(value / 100 for value in found if unit and unit.name == "percent")}
    if pair := re.fullmatch(r"(\d+),(\d+)", text):  # 3,5 may also be two numbers
        return Form("number", frozenset(readings), text, items=(read_form(pair[1]), read_form(pair[2])))
    return Form("number", frozenset(readings), _as_formula(min(found), number["digits"]), unit)


def _as_formula(value: Fraction, digits: str) -> str:
    """A decimal keeps its places, which say how far it was rounded."""
    return (
        f"{'-' * (value < 0)}{digits}"
        if re.fullmatch(r"\d*\.\d+", digits) and abs(value) == Fraction(digits)
        else str(value)
    )


def _list(text: str, english: bool) -> Form | None:
    """Its text is its brackets, which also fix its order. Those of a set do not count."""
    inside = re.fullmatch(r"(\\?[(\[{])(.*?)(\\?[)\]}])", text)
    items = _split(inside[2]) if inside else None
    brackets = inside[1] + inside[3] if inside and items and "{" not in inside[1] else ""
    items = items or _split(text)
    if not items or len(items) < 2 or len(items) > 50:
        return None
    forms = tuple(read_form(item, english) for item in items)
    if any(not form.definite and len(item.split()) > 3 for form, item in zip(forms, items, strict=True)):
        return None
    if len({form.name for form in forms}) == 1:  # x = 2 or x = 5
        forms = tuple(form._replace(name="") for form in forms)
    return None if items[0].casefold() in ("yes", "no") else Form("list", _words(text).readings, brackets, items=forms)


def _split(text: str) -> list[str] | None:
    """At the commas outside any bracket. None if the brackets do not balance."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[(\[{]|[)\]}]|,? (?:and|or|und|et) |[;、]|,(?!\d{3}(?!\d))|(?<!\d),", text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0:
            return None
        if not depth and mark[0] not in ")]}":
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    items.append(text[start:].strip())
    return items if not depth and all(items) else None


def _formula(text: str) -> Form | None:
    symbols = re.sub(rf"\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+|{_FUNCTIONS}", " ", text)
    if unit := unit_in("", tail[0]) if (tail := re.search(r"(?: [a-z]{2,}(?:\^\{?[23]\}?)?)+$|°$", text)) else None:
        text, symbols = text[: -len(tail[0])], symbols[: -len(tail[0])]  # type: ignore[index]
    is_code = re.fullmatch(r"[+(]?\d+\)?(?:[- ]\d+)+|\d+(?:\.\d+){2,}", text)  # a range, a telephone number, a version
    if is_code or not _MATHS.search(text) or re.search(r"[^\W\d_]{4}|(?:^| )[^\W\d_]{3}(?: |$)", symbols):
        return None
    return Form("formula", frozenset({re.sub(r"\s|(?<=[\^_])\{(\w)\}", r"\1", text)}), text, unit)


def _words(text: str, kind: Literal["words", "prose"] = "words") -> Form:
    words = [word.lstrip(_PUNCTUATION).rstrip(f".{_PUNCTUATION}") or word for word in text.casefold().split()]
    if verdict := re.match(r"(?i)(yes|no|true|false)[,.!]", text):
        words = [verdict[1].casefold()] if len(words) <= SHORT_WORDS else words
    words = words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words
    return Form("prose" if len(words) > SHORT_WORDS else kind, frozenset({" ".join(words)}))
