"""Mini crosswords: a 5x5 grid with no black squares, and ten clues (Yao et al. 2023)."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

from thinktree.core.abilities import Grade
from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task
from thinktree.core.tree import Node
from thinktree.tasks.crossword.board import (
    BLANK,
    CONFIDENCE,
    CONFIDENCES,
    EMPTY,
    LONGEST_CLUE,
    SLOTS,
    Board,
    read_clues,
    read_grid,
    read_move,
    rows,
    with_word,
)
from thinktree.tasks.presets import CROSSWORD


class Crossword(Task):
    """A thought fills one word. It may not change letters, unless the search cannot `backtrack` to undo them."""

    name = "crossword"
    self_contained = True
    presets = CROSSWORD
    labels: Mapping[str, float] = {"sure": 1.0, "maybe": 0.5, "impossible": 0.0}

    def __init__(self, backtrack: bool = True, capabilities: Collection[str] = ()) -> None:
        self.backtrack = backtrack
        self._guesses = {"tokens", "grammars"} <= set(capabilities)
        self._proposer = "fitting" if "patterns" in capabilities else "list"
        self.max_depth = 10 if backtrack else 20

    def defaults(self, small: bool) -> dict[str, Any]:
        shape = {"branch": 3, "lists": 5, "samples": 1, "steps": 100 if self.backtrack and not small else 20}
        if self._guesses:
            return {"method": "dfs", "proposer": "likeliest", "judge": "fit", **shape}
        return {"method": "dfs", "proposer": self._proposer, "judge": "value", **shape}

    # Rules

    def start(self, problem: str) -> Board:
        return Board(read_clues(problem))

    def step(self, state: Board, thought: str) -> Step:
        slot, word = read_move(thought)
        known = state.letters(slot)
        if len(word) != 5:
            raise Illegal(f"{word[:30]} has {len(word)} letters, not 5")
        if word == known:
            raise Illegal(f"{slot} is already {word}")
        if self.backtrack and any(old not in (BLANK, new) for old, new in zip(known, word, strict=True)):
            raise Illegal(f"{word} does not fit {' '.join(known)}")
        grid = with_word(state.grid, slot, word)
        intact = {other for other in state.placed if grid[SLOTS[other]] == state.letters(other)}
        return Step(Board(state.clues, grid, frozenset({*intact, slot})), f"{slot}. {word}")

    def confidence(self, thought: str) -> tuple[str, float | None]:
        stated = CONFIDENCE.findall(thought[: 2 * LONGEST_CLUE])
        weight = CONFIDENCES[stated[-1].lower() if stated else "low"]
        try:
            return "{}. {}".format(*read_move(thought)), weight  # one spelling, so that lists merge
        except Illegal:
            return thought, weight

    def key(self, state: Board) -> Hashable:
        return state.grid

    def show(self, state: Board) -> str:
        return rows(state.grid)

    def answer(self, state: Board) -> str | None:
        return None if BLANK in state.grid else rows(state.grid)

    def partial_answer(self, state: Board) -> str | None:
        return None if state.grid == EMPTY else rows(state.grid)

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        grid, board = read_grid(reply), node.state
        if grid == EMPTY:
            raise Illegal("it has no grid")
        kept = "".join(new if old == BLANK else old for old, new in zip(board.grid, grid, strict=True))
        repair = "it changed letters that were already placed" if kept != grid else ""
        return Step(board._replace(grid=kept), rows(kept), repair, answer=rows(kept))

    # Prompts

    def goal(self, node: Node) -> str:
        return _puzzle(node.state)

    def list_prompt(self, node: Node, n: int) -> Prompt:
        example = (_list_request(_EXAMPLE_STARTED), _LISTED)
        return Prompt(_list_request(node.state), 256, (example,), prefill=_opening(node.state))

    def sample_prompt(self, node: Node) -> Prompt:
        how = f"\n\nFill the open clue that you are surest of. Reply with one line: {_MOVE}."
        return Prompt(_puzzle(node.state) + how, 64, ((_puzzle(_EXAMPLE_STARTED) + how, _MOVED),))

    def step_prompts(self, node: Node) -> list[Prompt]:
        return [word_prompt(node.state, slot) for slot in node.state.open if BLANK in node.state.letters(slot)]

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
        example = (_grid_request(_EXAMPLE, how), f"{words}\n\nGrid:\n{rows(_SOLVED)}")
        return Prompt(_grid_request(node.state, how), 400, (example,))

    def direct_prompt(self, node: Node) -> Prompt:
        how = "Reply with only"
        return Prompt(_grid_request(node.state, how), 80, ((_grid_request(_EXAMPLE, how), rows(_SOLVED)),))

    # Grading

    def check_target(self, problem: str, target: str | None) -> None:
        self.grade(problem, "", target)

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        wanted = re.sub("[^A-Z]", "", (target or "").upper())
        if len(wanted) != 25:
            raise InputError(f"A crossword's target is its 25 letters, row by row, but this one has {len(wanted)}.")
        grid = read_grid(answer) if len(answer) <= LONGEST else EMPTY
        letters = sum(given == right for given, right in zip(grid, wanted, strict=True))
        words = sum(grid[cells] == wanted[cells] for cells in SLOTS.values())
        return {"correct": grid == wanted, "letters": letters / 25, "words": words / 10}


def word_prompt(board: Board, slot: str) -> Prompt:
    """Only the pattern holds the known letters: a small model cannot use them, and all states then share the text."""
    examples = tuple([(_ONE_WORD + _EXAMPLE.open[own], f"{own}: {_SOLVED[SLOTS[own]].lower()}") for own in _SHOWN])
    pattern = " " + board.letters(slot).lower().replace(BLANK, "[a-z]")
    return Prompt(_ONE_WORD + board.open[slot], 8, examples, prefill=f"{slot}:", pattern=pattern)


def bare_word_prompt(board: Board, slot: str) -> Prompt:
    """For a model that takes no prefill. The reply is the word alone, so its probability is the word's."""
    examples = tuple((_ONE_WORD + _EXAMPLE.open[own], _SOLVED[SLOTS[own]].lower()) for own in _SHOWN)
    pattern = board.letters(slot).lower().replace(BLANK, "[a-z]")
    return Prompt(_ONE_WORD + board.open[slot], 8, examples, pattern=pattern)


def _puzzle(board: Board) -> str:
    clues = "\n".join(f"{slot}. {clue}: {' '.join(board.letters(slot))}" for slot, clue in board.open.items())
    return f"{_RULES}\n\nGrid so far:\n{rows(board.grid)}\n\nOpen clues, with their known letters:\n{clues}"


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
_ONE_WORD = "Crossword clue for a word of five letters: "
_SHOWN = ("h2", "v3", "h4", "v5")
_MOVE = "the label and clue, a colon and the word"
_MOVED = "v1. It warms the neck: SCARF"
_LISTED = f"{_MOVED} (certain)\nh2. A narrow boat with paddles: CANOE (high)\nv5. A held belief: TRUTH (low)"
_SOLVED = "SCENTCANOEARSONROUSEFLEET"
_ACROSS = ("A smell", "A narrow boat with paddles", "The crime of setting fires", "To wake", "Many ships")
_DOWN = ("It warms the neck", "A Christmas song", "To follow as a result", "A loop of rope", "A held belief")
_EXAMPLE = Board(_ACROSS + _DOWN)
_EXAMPLE_STARTED = Board(_ACROSS + _DOWN, with_word(EMPTY, "h1", "SCENT"), frozenset({"h1"}))
_FITS = (("A loop of rope", "N_O__", "sure"), ("Many ships", "XQ__T", "impossible"), ("An old coin", "_R___", "maybe"))
