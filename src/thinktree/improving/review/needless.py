"""Takes back what a finalist did to comments, or to a lone file of prose, where its score does not need that.

Other changes stay: a part that the score never runs may still be needed by the rest.
"""

import difflib
from pathlib import PurePosixPath
from statistics import stdev

from thinktree.core.task import Step
from thinktree.core.tree import Node
from thinktree.improving.candidates import Candidates
from thinktree.improving.edits.fragments import is_prose
from thinktree.improving.edits.pairing import words
from thinktree.improving.measure.commands import is_steady, middle
from thinktree.improving.measure.finalists import TAKEN_BACK
from thinktree.improving.review.pieces import Piece, Pieces, grouped
from thinktree.improving.source import files
from thinktree.improving.source.files import Lines, Version
from thinktree.runtime.state import RunState


async def without_needless(state: RunState, task: Candidates, node: Node) -> Node:
    start, sign = task.problem.start, task.commands.sign
    floor = sign * (node.metric or 0) - _noise(task, node)
    if restored := await _scored(state, task, node, _with_comments(start, node.state), "comments"):
        # One run of a noisy score says little, and a comment can hardly cost it anything.
        is_worse = sign * (restored.metric or 0) < floor and is_steady(task.baseline.starts)
        node = node if is_worse else restored
    path = _lone_prose(start, node.state)
    if not path:
        return node

    async def adopted(version: Version) -> Node | None:
        child = await _scored(state, task, node, version, "shrink")
        return child if child and sign * (child.metric or 0) >= floor else None

    pieces = Pieces(start, node.state)
    kept = set(pieces.all)
    hunks = grouped(kept, lambda piece: piece.hunk)
    for hunk in sorted(hunks, key=len)[: TAKEN_BACK - 1]:
        if child := await adopted(pieces.version(kept - hunk)):
            node, kept = child, kept - hunk
    return await adopted({**node.state, path: _with_lost(start[path], node.state[path])}) or node


def _with_comments(start: Version, version: Version) -> Version:
    pieces = Pieces(start, version)
    return pieces.version([piece for piece in pieces.all if not _drops_a_comment(piece)])


def _drops_a_comment(piece: Piece) -> bool:
    """A comment on code that is gone is one piece with that code, and stays away."""
    drops_lines = not piece.new and piece.old.endswith("\n") and bool(piece.old.strip())
    return drops_lines and piece.is_dressing and not is_prose(piece.path)


def _lone_prose(start: Version, version: Version) -> str | None:
    """The one file that changed, if it is prose. One with no suffix may be a script."""
    match files.changed(start, version):
        case [path] if path in start and is_prose(path) and PurePosixPath(path).suffix:
            return path
    return None


def _with_lost(old: Lines, new: Lines) -> Lines:
    """A sentence is lost, and not just worded anew, if no line has half of its words."""
    worded = [words([line.casefold()]) for line in new]

    def is_lost(line: str) -> bool:
        own = words([line.casefold()])
        return len(own) >= 3 and all(len(own & other) < len(own) / 2 for other in worded)

    lines: list[str] = []
    for tag, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += [line for line in old[start:end] if tag != "equal" and is_lost(line)]
        lines += new[first:last]
    return tuple(lines)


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
