"""Takes back what a finalist did to comments and prose, where its score does not need that.

Changes to code stay: a part that the score never runs may still be needed by the rest.
"""

from collections import defaultdict
from statistics import stdev

from thinktree.core.task import Step
from thinktree.core.tree import Node
from thinktree.improving.candidates import Candidates
from thinktree.improving.edits.fragments import is_prose
from thinktree.improving.measure.commands import is_steady, middle
from thinktree.improving.measure.finalists import TAKEN_BACK
from thinktree.improving.review.pieces import Piece, Pieces
from thinktree.improving.source import files
from thinktree.improving.source.files import Version
from thinktree.runtime.state import RunState


async def without_needless(state: RunState, task: Candidates, node: Node) -> Node:
    pieces, sign = Pieces(task.problem.start, node.state), task.commands.sign
    comments = {piece for piece in pieces.all if _drops(piece) and piece.is_dressing and not is_prose(piece.path)}
    hunks = _hunks_of_prose(pieces)
    kept, tries = set(pieces.all), 0
    floor = sign * (node.metric or 0) - _noise(task, node)
    for group in (comments, {piece for hunk in hunks for piece in _lost(hunk)}, *hunks):
        if not (group & kept and kept - group) or tries == TAKEN_BACK:
            continue
        tries += 1
        author = "comments" if group is comments else "shrink"
        rest = await _scored(state, task, node, pieces.version(kept - group), author)
        # One run of a noisy score says little, and a comment can hardly cost it anything.
        is_harmless = group is comments and not is_steady(task.baseline.starts)
        if rest and (is_harmless or sign * (rest.metric or 0) >= floor):
            node, kept = rest, kept - group
    return node


def _drops(piece: Piece) -> bool:
    """Whole lines. A comment on code that is gone is one piece with that code, and stays away."""
    return not piece.new and piece.old.endswith("\n") and bool(piece.old.strip())


def _hunks_of_prose(pieces: Pieces) -> list[set[Piece]]:
    """The smallest first."""
    hunks = defaultdict[tuple[str, int], set[Piece]](set)
    for piece in pieces.all:
        if is_prose(piece.path):
            hunks[piece.path, piece.hunk].add(piece)
    return sorted(hunks.values(), key=len)


def _lost(hunk: set[Piece]) -> list[Piece]:
    """Where as many lines come as go, they are only worded anew."""
    is_level = sum(piece.new.count("\n") - piece.old.count("\n") for piece in hunk) == 0
    return [] if is_level else list(filter(_drops, hunk))


def _noise(task: Candidates, node: Node) -> float:
    """What a score may lose and count as the same. A real gain is to stay."""
    runs = [trial.metric or 0 for trial in task.baseline.starts]
    gain = abs((node.metric or 0) - middle(task.baseline.starts))
    return min(2 * stdev(runs), gain / 10) if len(runs) > 1 else 0.0


async def _scored(state: RunState, task: Candidates, node: Node, version: Version, author: str) -> Node | None:
    diff = task.register(version)
    if diff in ("", node.answer):
        return None
    step = Step(version, files.changes(node.state, version), answer=diff)
    child = state.tree.twin(await state.builder.add_checked(node, step, author=author))
    return child if child.fate == "answer" and child.metric is not None else None
