"""Finds the answer in a reply."""

import itertools
import re
from typing import NamedTuple

from thinktree.core.answers.forms import LONGEST_FORM, read_form
from thinktree.core.answers.notation import NUMBER, plain
from thinktree.core.answers.units import unit_in
from thinktree.core.text import without_bold, without_thinking

MARKS = 20  # of each kind, the last ones that are read

_WORD = "answer|antwort|respuesta|r[ée]ponse|resposta|risposta|antwoord|ответ|jawaban|jibu|答案|答え|答|정답"
_STATED = re.compile(
    rf"(?:(?<![a-z])(?:{_WORD})(?: finale?)?[\"*_]{{0,2}}\s{{0,3}}[:：=]|<answer>|^#{{1,6}} (?:final )?answer[ \t]*$)"
    r"|^(?-i:A:|####(?= *[-$\d]))(?=.*+\s*\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_SAID = re.compile(
    rf"(?:\b(?:{_WORD}|(?:correct|right|best) (?:option|choice))(?: finale?| correcta| correcte)? "
    r"(?:is|should be|must be|ist|lautet|es|est|é|è)\b|答案[是为]|答えは)(?: actually| therefore)?[:：]?"
    r"|\b(?:actually|sorry|correction|no|I mean|wait|wrong|mistake)[,:.!]? "
    r"(?:it is|it's|make that|it should be)(?! (?:not|wrong|incorrect)\b)(?= \S+(?: \w+)?\s*\Z)",
    re.IGNORECASE,
)
_BOX = re.compile(r"\\(?:boxed|fbox)\s?(?:\{|(?<=\s)(\w+))")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;]|\\[()\[\],;]|\\q?quad|\\text\{[ a-z,]*\}|and|or|[a-z](?:_\w)? ?=)*")
_BLOCK = re.compile(
    r"\\\[(.*?)\\\]|\$\$(.*?)\$\$|```(?:\w*\n)?(.*?)```|\"((?:[^\"\\]|\\.)*)\"\s*[,}]|([-.\d]+),\s*\"", re.DOTALL
)
_WRAPPED = re.compile(r"\\\(((?:(?!\\\().)*)\\\)|\$([^$]+)\$|`([^`]+)`|\*([^*]+)\*|_([^_]+)_")
_REMARK = re.compile(
    r"[.!。](?= [A-Z(])|,? (?:because|since)\b|, (?:which|as(?! well)|so)\b| \((?=\D)| [-–—] (?=[a-zA-Z]{3})"
)
_EXPLAINS = re.compile(
    r"(?:because|since|as(?! well)|so|which|that|this|these|it|they|he|she|we|there|see|i\.e|rounded|approx\w*"
    r"|the (?:sum|total|number|result|product|difference|answer))\b|[^=()]*\d[^=()]*= ?\$?\d"
)
_GOES_ON = re.compile(r"\W*(?:then|next|after|afterwards|finally|second|secondly|lastly|also|once)\b", re.IGNORECASE)
_ITEM = re.compile(r"(?:[-*+•]|\(?\d{1,3}[.)]|step \d{1,3}[:.])[ \t]+\S", re.IGNORECASE)
_LETTERED_ITEM = re.compile(r"\(?[a-z]\)[ \t]+\S")
_PARTS = re.compile(r"\(?a\) [^\n]+\n+\(?b\) ")
# Words that only announce the answer, and bold that is not closed on its line. The stars of `**/*.py` are neither.
_OPENING = re.compile(r"(?:as follows|the following)[:：]\s*|\*\*(?:\s+|(?=[-$\\\d]|[A-Z]|[\s\S]*\*\*))")
_ORDINAL = re.compile(r"\d{1,2}\. \S+(?: \S+)?(?<=\w)")  # '3. Mai 2024' is no number with a remark after it
_NUMBERED_LINE = re.compile(r"\(?1([.)]) [^\n]+? \(?2\1 \S")
_DOUBT = re.compile(r"\b(?:wait|but|however|hmm+|actually|let me|let's)\b", re.IGNORECASE)
_NEXT_QUESTION = re.compile(r"\n[^\S\n]*(?:Question|Q|Problem):")


class _Mark(NamedTuple):
    at: int
    answer: str
    sure: bool = True  # "the answer is" also begins remarks, such as "the answer is correct"


def marked_answer(reply: str) -> str | None:
    """What the reply last gives as its answer: in a box, after 'Answer:', or after 'the answer is'."""
    text = without_bold(without_thinking(reply))
    if (first := _STATED.search(text)) and (more := _NEXT_QUESTION.search(text, first.end())):
        text = text[: more.start()]  # it went on to make up a question of its own
    marks = [*_boxes(text)[-1:], *(_Mark(m.start(), _after(text, m.end())) for m in [*_STATED.finditer(text)][-MARKS:])]
    for said in [*_SAID.finditer(text)][-MARKS:]:
        answer = re.sub(r"(?<!\$)!$", "", _after(text, said.end()))
        corrects = re.search(r"(?:correct|final|actual|right|real) \Z", text[max(said.start() - 10, 0) : said.start()])
        marks.append(_Mark(said.start(), answer, bool(corrects) or read_form(answer).definite))
    marks = sorted(mark for mark in marks if mark.answer)
    return next((mark.answer for mark in [*marks, *(mark for mark in marks if mark.sure)][::-1]), None)


def has_concluded(reply: str) -> bool:
    """Of a reply that was cut off: it gave its answer on a line of its own, and did not then doubt it."""
    text = without_bold(without_thinking(reply))
    last = [*_STATED.finditer(text)][-1:] or [*re.finditer(r"(?i)\bfinal answer is\b", text)][-1:]
    return bool(last and marked_answer(text) and not _DOUBT.search(text, last[0].end()))


def last_number(reply: str) -> str | None:
    text = re.sub(r"\\frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", plain(reply[-4 * LONGEST_FORM :]))
    return next((match[0] for match in [*NUMBER.finditer(text)][::-1]), None)


def _boxes(text: str) -> list[_Mark]:
    """Boxes that stand side by side, as two roots do, are one answer."""
    marks, end = list[_Mark](), 0
    for box in [*_BOX.finditer(text)][-MARKS:]:
        inside = box[1] or _to_closing_brace(text[box.end() : box.end() + LONGEST_FORM])
        if box.start() < end or not inside:
            continue
        between, answer = text[end : box.start()], marked_answer(inside) or inside.strip()
        beside = re.search(",|and|or", between) and _BETWEEN_BOXES.fullmatch(between[:LONGEST_FORM])
        listed = beside and marks and marks[-1].answer != answer
        marks.append(_Mark(box.end() + len(inside), f"{marks[-1].answer}, {answer}" if listed else answer))
        end = box.end() + len(inside) + (not box[1])
    return marks


def _to_closing_brace(text: str) -> str | None:
    depth = 0
    for brace in re.finditer(r"(?<!\\)[{}]", text):
        if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
            return text[: brace.start()]
    return None


def _listed(text: str) -> str | None:
    """The list that the text begins with: numbered, lettered, in bullets, or a short value on each line."""
    lines = text.split("\n")
    item = _LETTERED_ITEM if _PARTS.match(text) else _ITEM
    if item.match(text):
        last = 0
        for at, line in enumerate(lines):
            if item.match(line) or (line.strip() and line[0] in " \t"):
                last = at
            elif _STATED.search(line) or (line.strip() and not lines[at - 1].strip()):
                break
        if last or _NUMBERED_LINE.match(lines[0][:LONGEST_FORM]):
            return "\n".join(lines[: last + 1]).rstrip()
    values = [*itertools.takewhile(_is_bare_value, lines)]
    return "\n".join(values).rstrip() if len({*values}) > 1 else None


def _is_bare_value(line: str) -> bool:
    return bool(re.fullmatch(r"(?:\w{1,20} ?= ?)?-?\$?\d[\d.,:/%]*", line.strip()))


def _is_remark(head: str, joint: str, tail: str) -> bool:
    """Whether the tail plainly explains the head. It may be part of the answer, as in '221 - Baker Street'."""
    words = tail.split()
    if joint in (".", "!", "。"):
        is_sentence = len(words) > 3 or (len(words) > 1 and _EXPLAINS.match(words[0].casefold()))
        return bool(is_sentence) and not _GOES_ON.match(tail)
    if joint.endswith("since"):
        return len(words) > 2  # not 'since May 2019'
    if joint[-1].isalpha():
        return True
    is_unit = len(words) == 1 and words[0].islower() and unit_in("", tail)
    return bool(is_unit or _EXPLAINS.match(tail)) or read_form(head).kind == "option"


def _after(text: str, at: int) -> str:
    """The answer that begins here: a list, a block, or else a line up to any remark."""
    rest = text[at:].lstrip()
    if opening := _OPENING.match(rest):
        rest = rest[opening.end() :]
    if listed := _listed(rest):
        return listed
    block = _BLOCK.match(rest[: 4 * LONGEST_FORM])
    line = (block[block.lastindex or 0] if block else rest.partition("\n")[0].partition("</answer>")[0]).strip()
    if len(line) > 4 * LONGEST_FORM or _ORDINAL.fullmatch(line):
        return line
    line = (_to_closing_brace(line) or line).strip()  # it stood in \text{...}, or in JSON
    for remark in [*_REMARK.finditer(line)][:3]:
        head, tail = line[: remark.start()], line[remark.end() :]
        has_more_steps = _GOES_ON.match(tail) or re.search(r"\. [A-Z]", tail)
        if remark[0] == "." and len(head.split()) > 3 and has_more_steps:
            break
        if not _is_remark(head, remark[0], tail):
            continue
        is_name = len(head.split()) <= 3 < len(tail.split()) and re.search(r"\w{4}$", head) and not _GOES_ON.match(tail)
        if is_name or read_form(head).definite:
            line = head
            break
    if len(line.split()) <= 8 and not re.search(r"\b\w\.\w\.$", line):
        line = line.removesuffix("。").removesuffix(".")
    wrapped = _WRAPPED.fullmatch(line)
    return (wrapped[wrapped.lastindex or 0] if wrapped else line).strip()
