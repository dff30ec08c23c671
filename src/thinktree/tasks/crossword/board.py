"""A crossword's grid and clues, and how to read them from text."""

import contextlib
import json
import re
from typing import NamedTuple

from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.text import without_thinking

BLANK = "_"
EMPTY = BLANK * 25
SLOTS = {f"h{i + 1}": slice(5 * i, 5 * i + 5) for i in range(5)} | {f"v{i + 1}": slice(i, 25, 5) for i in range(5)}
CONFIDENCES = {"certain": 1.0, "high": 0.5, "medium": 0.2, "low": 0.1}
LONGEST_CLUE = 1000  # characters

_SLOT = re.compile(r"(?i)\W*(?:([hv])[ -]?(\d+)|(across|down) (\d+)|(\d+)[ -]?(across|down|[ad]))\b[\s.:)*=–-]*")
_HEADING = re.compile(r"(?i)\W*(?:(across|horizontal)|(down|vertical))(?: clues)?\W*")
_NUMBERING = re.compile(r"(?:\d{1,2}[.):]|[-*•])\s+")
CONFIDENCE = re.compile(r"(?i)(?:[(\[,]|\s[-–])\s*\**(?:confidence:?\s*)?(certain|high|medium|low)\b[^:]*$")
_CELLS = re.compile(r"[a-zA-Z_.?](?:[\s|,]+[a-zA-Z_.?]){1,30}")
_ROW_LABEL = re.compile(r"(?i)^(?:row ?\d|answer|output|grid):")
_ONE_LINE = re.compile(r"(?:[a-zA-Z_]{5}[ /,]{0,3}){5}|(?:[a-zA-Z_][ /,]{1,3}){24}[a-zA-Z_]")
_RUN = re.compile(r"[a-zA-Z_]{5}|[A-Z_]{2,12}")


class Board(NamedTuple):
    clues: tuple[str, ...]  # in the order of SLOTS
    grid: str = EMPTY
    placed: frozenset[str] = frozenset()  # the slots that a thought filled; crossing words may spell out others

    @property
    def open(self) -> dict[str, str]:
        """The clues still to answer, by slot."""
        return {slot: clue for slot, clue in zip(SLOTS, self.clues, strict=True) if slot not in self.placed}

    def letters(self, slot: str) -> str:
        return self.grid[SLOTS[slot]]


def read_clues(problem: str) -> tuple[str, ...]:
    lines = [" ".join(line.split()) for line in problem.splitlines() if line.strip()]
    if problem.lstrip().startswith("[") and len(problem) <= LONGEST:
        with contextlib.suppress(ValueError, AttributeError, RecursionError):  # a clue may begin with a bracket
            lines = [clue.strip() for clue in json.loads(problem)]
    groups: tuple[list[str], list[str]] = ([], [])
    down = False
    for line in lines:
        # "Down" can be a clue, so it is a heading only among more than ten lines.
        if len(lines) > 10 and (heading := _HEADING.fullmatch(line)):
            down = bool(heading[2])
        else:
            groups[down].append(line)
    clues = groups[0] + groups[1]
    if len(clues) != 10 or (groups[1] and len(groups[1]) != 5):
        found = f"{len(groups[0])} across and {len(groups[1])} down" if groups[1] else len(clues)
        raise InputError(f"A crossword needs ten clues, one a line: five across, then five down. This has {found}.")
    if max(map(len, clues)) > LONGEST_CLUE:
        raise InputError(f"A clue is longer than the limit of {LONGEST_CLUE:,} characters. Shorten it.")
    labelled = {_slot(label): clue[label.end() :] for clue in clues if (label := _SLOT.match(clue))}
    if labelled.keys() == SLOTS.keys():
        return tuple(labelled[slot] for slot in SLOTS)
    return tuple(_NUMBERING.sub("", clue, count=1) if all(map(_NUMBERING.match, clues)) else clue for clue in clues)


def _slot(label: re.Match[str]) -> str:
    way = (label[1] or label[3] or label[6])[0].lower()
    return ("h" if way in "ha" else "v") + (label[2] or label[4] or label[5])


def read_move(thought: str) -> tuple[str, str]:
    label = _SLOT.match(thought[:LONGEST_CLUE])
    if label is None or _slot(label) not in SLOTS:
        raise Illegal("it names no slot from h1 to v5")
    rest = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", CONFIDENCE.sub("", thought[label.end() : 2 * LONGEST_CLUE]))
    word = re.split(r":|=|->|→| [-–—] ", rest)[-1].strip(" .*`'\"")  # the clue may be repeated before the word
    if not re.fullmatch(r"[a-zA-Z]+|[a-zA-Z](?:[ -][a-zA-Z])+", word):
        raise Illegal("it gives no single word")
    return _slot(label), re.sub("[ -]", "", word).upper()


def read_grid(text: str) -> str:
    """The last five rows of a reply, each cut or padded to five letters; failing that, its words by slot."""
    lines = [_ROW_LABEL.sub("", line.strip()).strip(" \t|*`") for line in without_thinking(text).split("\n")]
    if whole := [line for line in lines if _ONE_LINE.fullmatch(line)]:
        return re.sub(r"[ /,]", "", whole[-1]).upper()
    spaced = [re.sub(r"[\s|,]", "", line) for line in lines if _CELLS.fullmatch(line)]
    rows = spaced if len(spaced) >= 5 else max(spaced, [line for line in lines if _RUN.fullmatch(line)], key=len)
    if len(rows) < 5 and (grid := _from_moves(lines)) != EMPTY:
        return grid
    return re.sub(r"[.?]", BLANK, "".join(row[:5].ljust(5, BLANK) for row in rows[-5:])).ljust(25, BLANK).upper()


def _from_moves(lines: list[str]) -> str:
    words = {}
    for line in lines:
        try:
            slot, word = read_move(line)
        except Illegal:
            continue
        words[slot] = word[:5].ljust(5, BLANK)
    grid = EMPTY
    for slot in sorted(words, reverse=True):  # where they clash, across wins
        grid = with_word(grid, slot, words[slot])
    return grid


def with_word(grid: str, slot: str, word: str) -> str:
    cells = list(grid)
    cells[SLOTS[slot]] = word
    return "".join(cells)


def rows(grid: str) -> str:
    return "\n".join(" ".join(grid[start : start + 5]) for start in range(0, 25, 5))
