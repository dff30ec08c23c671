"""Mini crosswords: a 5x5 grid with no black squares, and ten clues (Yao et al. 2023)."""

import contextlib
import json
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from thinktree.core.abilities import Grade
from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task
from thinktree.core.text import without_thinking
from thinktree.core.tree import Node

BLANK = "_"
EMPTY = BLANK * 25
SLOTS = {f"h{i + 1}": slice(5 * i, 5 * i + 5) for i in range(5)} | {f"v{i + 1}": slice(i, 25, 5) for i in range(5)}
CONFIDENCES = {"certain": 1.0, "high": 0.5, "medium": 0.2, "low": 0.1}
LONGEST_CLUE = 1000  # characters

_SLOT = re.compile(r"(?i)\W*(?:([hv])[ -]?(\d+)|(across|down) (\d+)|(\d+)[ -]?(across|down|[ad]))\b[\s.:)*=–-]*")
_HEADING = re.compile(r"(?i)\W*(?:(across|horizontal)|(down|vertical))(?: clues)?\W*")
_NUMBERING = re.compile(r"(?:\d{1,2}[.):]|[-*•])\s+")
_CONFIDENCE = re.compile(r"(?i)(?:[(\[,]|\s[-–])\s*\**(?:confidence:?\s*)?(certain|high|medium|low)\b[^:]*$")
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


class Crossword(Task):
    """A thought fills one word. It may not change letters, unless the search cannot `backtrack` to undo them."""

    name = "crossword"
    labels: Mapping[str, float] = {"sure": 1.0, "maybe": 0.5, "impossible": 0.0}

    def __init__(self, backtrack: bool = True) -> None:
        self.backtrack = backtrack
        self.max_depth = 10 if backtrack else 20

    def defaults(self, small: bool) -> dict[str, Any]:
        shape = {"branch": 3, "lists": 5, "samples": 1, "steps": 100 if self.backtrack and not small else 20}
        return {"method": "dfs", "proposer": "list", "judge": "value", **shape}

    # Rules

    def start(self, problem: str) -> Board:
        return Board(_read_clues(problem))

    def step(self, state: Board, thought: str) -> Step:
        slot, word = _read_move(thought)
        known = state.letters(slot)
        if len(word) != 5:
            raise Illegal(f"{word[:30]} has {len(word)} letters, not 5")
        if word == known:
            raise Illegal(f"{slot} is already {word}")
        if self.backtrack and any(old not in (BLANK, new) for old, new in zip(known, word, strict=True)):
            raise Illegal(f"{word} does not fit {' '.join(known)}")
        grid = _write(state.grid, slot, word)
        intact = {other for other in state.placed if grid[SLOTS[other]] == state.letters(other)}
        return Step(Board(state.clues, grid, frozenset({*intact, slot})), f"{slot}. {word}")

    def confidence(self, thought: str) -> tuple[str, float | None]:
        stated = _CONFIDENCE.findall(thought[: 2 * LONGEST_CLUE])
        weight = CONFIDENCES[stated[-1].lower() if stated else "low"]
        try:
            return "{}. {}".format(*_read_move(thought)), weight  # one spelling, so that lists merge
        except Illegal:
            return thought, weight

    def key(self, state: Board) -> Hashable:
        return state.grid

    def show(self, state: Board) -> str:
        return _rows(state.grid)

    def answer(self, state: Board) -> str | None:
        return None if BLANK in state.grid else _rows(state.grid)

    def partial_answer(self, state: Board) -> str | None:
        return None if state.grid == EMPTY else _rows(state.grid)

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        grid, board = _read_grid(reply), node.state
        if grid == EMPTY:
            raise Illegal("it has no grid")
        kept = "".join(new if old == BLANK else old for old, new in zip(board.grid, grid, strict=True))
        repair = "it changed letters that were already placed" if kept != grid else ""
        return Step(board._replace(grid=kept), _rows(kept), repair, answer=_rows(kept))

    # Prompts

    def goal(self, node: Node) -> str:
        return _puzzle(node.state)

    def list_prompt(self, node: Node, n: int) -> Prompt:
        example = (_list_request(_EXAMPLE_STARTED), _LISTED)
        return Prompt(_list_request(node.state), 256, (example,), prefill=_opening(node.state))

    def sample_prompt(self, node: Node) -> Prompt:
        how = f"\n\nFill the open clue that you are surest of. Reply with one line: {_MOVE}."
        return Prompt(_puzzle(node.state) + how, 64, ((_puzzle(_EXAMPLE_STARTED) + how, _MOVED),))

    def value_prompts(self, node: Node) -> Sequence[Prompt]:
        """One question for each open clue. A clue with no letters yet says nothing about the words placed."""
        board = node.state
        crossed = {slot: clue for slot, clue in board.open.items() if board.letters(slot).strip(BLANK)}
        examples = tuple((_fit_request(clue, letters), label) for clue, letters, label in _FITS)
        questions = [_fit_request(clue, board.letters(slot)) for slot, clue in (crossed or board.open).items()]
        return [Prompt(question, examples=examples) for question in questions]

    def attempt_prompt(self, node: Node) -> Prompt:
        words = "\n".join(f"{slot}. {clue}: {_SOLVED[SLOTS[slot]]}" for slot, clue in _EXAMPLE.open.items())
        how = "First give a word for each open clue, one a line. Then write 'Grid:' and"
        example = (_grid_request(_EXAMPLE, how), f"{words}\n\nGrid:\n{_rows(_SOLVED)}")
        return Prompt(_grid_request(node.state, how), 400, (example,))

    def direct_prompt(self, node: Node) -> Prompt:
        how = "Reply with only"
        return Prompt(_grid_request(node.state, how), 80, ((_grid_request(_EXAMPLE, how), _rows(_SOLVED)),))

    # Grading

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        wanted = re.sub("[^A-Z]", "", (target or "").upper())
        if len(wanted) != 25:
            raise InputError(f"A crossword's target is its 25 letters, row by row, but this one has {len(wanted)}.")
        grid = _read_grid(answer) if len(answer) <= LONGEST else EMPTY
        letters = sum(given == right for given, right in zip(grid, wanted, strict=True))
        words = sum(grid[cells] == wanted[cells] for cells in SLOTS.values())
        return {"correct": grid == wanted, "letters": letters / 25, "words": words / 10}


def _read_clues(problem: str) -> tuple[str, ...]:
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


def _read_move(thought: str) -> tuple[str, str]:
    label = _SLOT.match(thought[:LONGEST_CLUE])
    if label is None or _slot(label) not in SLOTS:
        raise Illegal("it names no slot from h1 to v5")
    rest = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", _CONFIDENCE.sub("", thought[label.end() : 2 * LONGEST_CLUE]))
    word = re.split(r":|=|->|→| [-–—] ", rest)[-1].strip(" .*`'\"")  # the clue may be repeated before the word
    if not re.fullmatch(r"[a-zA-Z]+|[a-zA-Z](?:[ -][a-zA-Z])+", word):
        raise Illegal("it gives no single word")
    return _slot(label), re.sub("[ -]", "", word).upper()


def _read_grid(text: str) -> str:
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
            slot, word = _read_move(line)
        except Illegal:
            continue
        words[slot] = word[:5].ljust(5, BLANK)
    grid = EMPTY
    for slot in sorted(words, reverse=True):  # where they clash, across wins
        grid = _write(grid, slot, words[slot])
    return grid


def _write(grid: str, slot: str, word: str) -> str:
    cells = list(grid)
    cells[SLOTS[slot]] = word
    return "".join(cells)


def _rows(grid: str) -> str:
    return "\n".join(" ".join(grid[start : start + 5]) for start in range(0, 25, 5))


def _puzzle(board: Board) -> str:
    clues = "\n".join(f"{slot}. {clue}: {' '.join(board.letters(slot))}" for slot, clue in board.open.items())
    return f"{_RULES}\n\nGrid so far:\n{_rows(board.grid)}\n\nOpen clues, with their known letters:\n{clues}"


def _opening(board: Board) -> str:
    """The unfinished clue with the most letters. A small model left to choose copies the example's words."""
    slot = min(
        (slot for slot in board.open if BLANK in board.letters(slot)), key=lambda s: board.letters(s).count(BLANK)
    )
    return f"{slot}. {board.open[slot]}:"


def _list_request(board: Board) -> str:
    return (
        f"{_puzzle(board)}\n\nList words for the open clues, surest first, and nothing else. "
        f"Each line is {_MOVE}, then your confidence in brackets: certain, high, medium or low."
    )


def _grid_request(board: Board, how: str) -> str:
    return f"{_puzzle(board)}\n\n{how} the finished grid: five lines of five letters, with spaces between."


def _fit_request(clue: str, letters: str) -> str:
    return f"Crossword clue: {clue}\nLetters: {' '.join(letters)}\nIs there a five-letter word that fits both?"


_RULES = "Solve a 5x5 crossword. Every word has five letters. h1 to h5 are the rows, and v1 to v5 the columns."
_MOVE = "the label and clue, a colon and the word"
_MOVED = "v1. It warms the neck: SCARF"
_LISTED = f"{_MOVED} (certain)\nh2. A narrow boat with paddles: CANOE (high)\nv5. A held belief: TRUTH (low)"
_SOLVED = "SCENTCANOEARSONROUSEFLEET"
_ACROSS = ("A smell", "A narrow boat with paddles", "The crime of setting fires", "To wake", "Many ships")
_DOWN = ("It warms the neck", "A Christmas song", "To follow as a result", "A loop of rope", "A held belief")
_EXAMPLE = Board(_ACROSS + _DOWN)
_EXAMPLE_STARTED = Board(_ACROSS + _DOWN, _write(EMPTY, "h1", "SCENT"), frozenset({"h1"}))
_FITS = (("A loop of rope", "N_O__", "sure"), ("Many ships", "XQ__T", "impossible"), ("An old coin", "_R___", "maybe"))
