"""Quotes a case as a person would look at it: the failing tests, the suspects, and what these call."""

import re
from collections.abc import Iterator, Sequence

from thinktree.core.text import clip
from thinktree.improving.locate import parts
from thinktree.improving.locate.failing import FailingTest
from thinktree.improving.locate.locator import Case
from thinktree.improving.locate.ranking import Ranker, Suspect
from thinktree.improving.prompts.base import block
from thinktree.improving.source import languages, python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Lines

MARGIN = 4  # lines around a suspicious one, where a function is too long to show whole
DOCSTRING = 12  # lines of one that are shown, where room is short
MARKED = 3  # suspicious lines of a suspect
OVERHEAD = 150  # characters around a block

_ERROR = re.compile(r"(?im)^(?:E  |.*(?:error|panic|assert|expected|--- FAIL|not ok|✖|●))")


def size(lines: Sequence[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def excerpt(path: str, lines: Lines, span: range) -> str:
    where = "" if len(span) == len(lines) else f", lines {span.start + 1} to {span.stop}"
    return f"{path}{where}:\n{block(path, lines[span.start : span.stop])}"


def failures(case: Case, tests: Sequence[FailingTest], room: int) -> str:
    """Each test with what it said. Where that is unknown, the runner's output stands in."""
    has_messages = bool(tests) and all(test.failure.message for test in tests)
    each = (room if has_messages else room // 2) // max(len(tests), 1)
    quoted = [_test(case, test, each) for test in tests]
    left = room - size(quoted)
    if not has_messages and any(map(str.isalpha, case.report.output)):
        quoted.append(f"It printed:\n{block('', [_heart_of(case.report.output, left)])}")
    return "\n\n".join(quoted)


def _heart_of(output: str, room: int) -> str:
    """The end of an output, or its first error where that would leave it out."""
    error = _ERROR.search(output)
    start = max(len(output) - room, 0)
    if error and error.start() < start:
        start = output.rfind("\n", 0, max(error.start() - room // 4, 0)) + 1
        start = max(start, error.start() - room // 2)
    return output[start : start + room]


def _test(case: Case, test: FailingTest, room: int) -> str:
    lines = [line[:300] for line in test.lines]
    failing = len(lines) - 1 if test.failing is None else test.failing - test.start
    if test.failing is not None:
        lines[failing] += f"  {'#' if test.path.endswith(('.py', '.rb')) else '//'} <- it fails here"
    while size(lines) > room * 0.6 and len(lines) > failing + 3:
        lines.pop()
    while size(lines) > room * 0.6 and failing > 2:
        lines[1:3] = ["    ..."]
        failing -= 1
    _, bracket, parameters = test.failure.test.partition("[")
    given = f", given {clip(bracket + parameters, 100)}" if bracket else ""
    quoted = f"This test in {test.path} fails{given}:\n{block(test.path, lines)}"
    if not test.failure.message:
        return quoted
    calls = [
        f"{path}:{line + 1}: {clip(case.sources[path][line], 120)}"
        for path, line in test.failure.frames[-2:]
        if line < len(case.sources.get(path, ()))
    ]
    message = test.failure.message[: max(room - len(quoted) - size(calls), room // 4)]
    return f"{quoted}\n{block('', [*calls, message])}"


def view(suspect: Suspect, lines: Lines, room: int) -> list[range]:
    """All of a suspect if it fits. Else its first lines, and those around the most suspicious."""
    part = suspect.part
    whole = range(part.start, part.end)
    if size(lines[part.start : part.end]) <= room:
        return [whole]
    chosen: set[int] = set()
    body = body_of(suspect, lines)
    by_weight = sorted(range(body, part.end), key=suspect.lines.__getitem__, reverse=True)
    windows = [range(max(at - MARGIN, body), at + MARGIN + 1) for at in by_weight]
    for window in [*windows[:1], whole[: min(max(body - part.start, 1), DOCSTRING)], *windows[1:]]:
        new = set(window).intersection(whole) - chosen
        cost = size([lines[at] for at in new]) + OVERHEAD // 2 * chosen.isdisjoint(
            [*window, window.stop, window.start - 1]
        )
        if cost <= room:
            chosen |= new
            room -= cost
    spans: list[range] = []
    for at in sorted(chosen):
        joins = spans and spans[-1].stop == at
        spans.append(range(spans.pop().start if joins else at, at + 1))
    return spans


def body_of(suspect: Suspect, lines: Lines) -> int:
    """Its first line after a Python signature and docstring."""
    part = suspect.part
    span = python.definitions(lines).get(part.name) if part.path.endswith(".py") else None
    return span.body if span and part.start <= span.body < part.end else part.start


def suspect(case: Case, suspect: Suspect, room: int) -> str:
    """Empty if none of it fits."""
    path, lines = suspect.part.path, case.sources[suspect.part.path]
    spans = view(suspect, lines, room)
    quoted = [excerpt(path, lines, span) for span in spans]
    owner = suspect.part.name.rpartition(".")[0]
    heading = [f"In `{owner}`:"] if owner else []
    return "\n".join([*heading, *quoted, *marks(suspect, lines)]) if quoted else ""


def marks(suspect: Suspect, lines: Lines) -> list[str]:
    """The lines that stand out. They are listed apart, since a mark in the code would be copied into an edit."""
    best = [at for at, weight in suspect.lines.items() if weight > 0.6 and lines[at].strip()]
    ran = [at for at, weight in suspect.lines.items() if weight > 0.02]
    if suspect.weight < 0.05 or not 0 < len(best) <= min(MARKED, len(ran) / 2):
        return []
    return [f"Most suspicious: {'; '.join(f'line {at + 1}, `{clip(lines[at], 80)}`' for at in best)}"]


def imports(case: Case, path: str, room: int) -> str:
    lines = case.sources[path]
    items = [item for item in languages.outline(path, lines) if item.kind == "import"]
    found = [line for item in items for line in lines[item.head : item.end]]
    return f"{path} imports:\n{block(path, found)}" if 0 < size(found) <= room else ""


def signatures(case: Case, callers: Sequence[Suspect], ranker: Ranker, room: int, but: Sequence[Suspect]) -> str:
    """Of the project's definitions that the suspects and the tests call, `but` for those that are shown."""
    found = []
    for line in dict.fromkeys(_signatures(case, callers, ranker, {each.part for each in but})):
        room -= len(line) + 1
        if room < 0:
            break
        found.append(line)
    return f"They call:\n{block('', found)}" if found else ""


def _signatures(case: Case, callers: Sequence[Suspect], ranker: Ranker, shown: set[Part]) -> Iterator[str]:
    texts = [*(each.part.of(case.sources) for each in callers), *(test.lines for test in case.tests)]
    nearby = list(dict.fromkeys(each.part.path for each in (*callers, *case.suspects)))
    for name in dict.fromkeys(name for lines in texts for name in re.findall(r"(\w+)\(", "\n".join(lines))):
        if name in python.KNOWN_WORDS:
            continue
        holders = ranker.holding(name, case.sources)
        paths = sorted(holders, key=lambda path: nearby.index(path) if path in nearby else len(nearby))[:3]
        called = [
            part for path in paths for part in ranker.parts(path, case.sources[path]) if parts.own_name(part) == name
        ]
        for part in called[:2] if shown.isdisjoint(called) else ():
            yield f"{part.path}: {_signature(part, case.sources[part.path])}"


def _signature(part: Part, lines: Lines) -> str:
    """With the first line of its docstring."""
    items = languages.walk(languages.outline(part.path, lines))
    start = next((item.head for item in items if item.start == part.start), part.start)
    text = ""
    for line in lines[start : part.end]:
        is_complete = text and text.count("(") <= text.count(")")
        if not is_complete or re.match(r"""\s*["']{3}\w""", line):
            text += f" {line}"
        if is_complete:
            break
    return clip(text, 240)
