"""Reads a finished tree with hindsight: why the run failed, and how good its judge was."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from thinktree.core.abilities import KnowsValues
from thinktree.core.errors import Illegal
from thinktree.core.records import Record
from thinktree.core.task import Task
from thinktree.core.text import items
from thinktree.core.tree import Node, Tree
from thinktree.tasks.crossword import BLANK, Board

NEVER_PROPOSED, PRUNED, NOT_CHOSEN, OUT_OF_BUDGET = "never proposed", "pruned", "found but not chosen", "out of budget"
UNSOLVABLE, ERROR = "unsolvable", "error"
CAUSES = (NEVER_PROPOSED, PRUNED, NOT_CHOSEN, OUT_OF_BUDGET, UNSOLVABLE, ERROR)

Oracle = Callable[[Any], bool]  # whether a state can still lead to a right answer


class Failure(NamedTuple):
    cause: str
    step: int | None = None  # at which the last right path was lost
    tie: bool = False  # it was pruned while a state of the same score was kept


def oracle_of(task: Task, root: Node, target: str | None) -> Oracle | None:
    if isinstance(root.state, Board) and target:
        letters = [letter for letter in target.upper() if "A" <= letter <= "Z"]
        return lambda board: all(cell in (BLANK, right) for cell, right in zip(board.grid, letters, strict=True))
    if not isinstance(task, KnowsValues):
        return None
    try:
        task.oracle(root.state)
    except (NotImplementedError, ValueError):  # it has none for a problem of this size
        return None
    return lambda state: task.oracle(state) > 0


def truths(tree: Tree, right: Mapping[str, bool], oracle: Oracle | None) -> dict[Node, bool]:
    """Whether each node is good, where that can be known: an answer by its grade, and a step by the oracle."""
    known = {}
    for node in tree:
        if node.answer is not None:
            known[node] = right[node.answer]
        elif oracle and node.fate != "illegal":
            known[node] = oracle(node.state)
    return known


def failure(tree: Tree, good: Mapping[Node, bool], out_of_budget: bool) -> Failure:
    """Follows the good nodes as deep as they go, and asks what became of the deepest."""
    if any(truth and node.answer is not None for node, truth in good.items()):
        return Failure(NOT_CHOSEN)
    if tree.root not in good:  # with no oracle, all that is known is that no right answer turned up
        return Failure(OUT_OF_BUDGET if out_of_budget else NEVER_PROPOSED)
    hopes = [node for node, truth in good.items() if truth and node.fate != "merged"]
    if not hopes:
        return Failure(UNSOLVABLE)
    step = max(node.depth for node in hopes)
    deepest = [node for node in hopes if node.depth == step]
    if out_of_budget and any(node.alive and not node.children for node in hopes):
        return Failure(OUT_OF_BUDGET, step + 1)
    if alive := [node for node in deepest if node.alive]:
        # One that was never extended ran into the search's own limit of steps or depth.
        extended = {event.node for event in tree.events if event.kind == "expand"}
        tried = not out_of_budget and any(node.children or node.id in extended for node in alive)
        return Failure(NEVER_PROPOSED if tried else OUT_OF_BUDGET, step + 1)
    kept = {node.value for node in tree if node.depth == step and node.alive and node.score}
    return Failure(PRUNED, step, any(node.value in kept for node in deepest))


def wrong_step(task: Task, state: Any, chain: str, oracle: Oracle) -> int:
    """The first step of a chain of thought that is illegal, or leads nowhere."""
    lines = items(chain)
    for number, line in enumerate(lines, 1):
        try:
            state = task.take(state, line).state
        except Illegal:
            return number
        if not oracle(state):
            return number
    return len(lines) + 1


def census(tree: Tree, good: Mapping[Node, bool]) -> Record:
    """What was proposed, and each score beside the truth as [step, score, good, times]."""
    fates = Counter(node.fate for node in tree)
    judged = Counter((node.depth, round(node.score.value, 4), good[node]) for node in good if node.score)
    return {
        "nodes": len(tree),
        "illegal": fates["illegal"],
        "merged": fates["merged"],
        "judged": [[*key, times] for key, times in judged.items()],
    }
