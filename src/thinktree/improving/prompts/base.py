"""The pieces of every prompt: fenced code, the aim, and what was tried."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from thinktree.core.prompts import Prompt
from thinktree.core.text import clip, well_formed
from thinktree.core.tree import Node
from thinktree.improving.edits.replies import PART
from thinktree.improving.measure.commands import Command, Commands, Trial
from thinktree.improving.source.files import Lines

REMEMBERED = 3  # earlier tries that a prompt shows
PATCH_TOKENS = 100  # of a few new lines

_LANGUAGES = {
    ".py": "python",
    ".js": "javascript",
    ".ts": "typescript",
    ".rs": "rust",
    ".txt": "text",
    ".md": "markdown",
}
ENDS = ("```", "\nif __name__", "\nprint(", "\nassert ", "\n# Test", "\n# Example", "\ndef test", "\ndef check(")
REPLACE = (
    "Give each change as the file's path, and under it:\n<<<<<<< SEARCH\nlines of the file, exactly as they are\n"
    "=======\nthe lines to put in their place\n>>>>>>> REPLACE"
)


def opening(path: str, lines: Sequence[str]) -> str:
    """A fence longer than any in the file."""
    suffix = PurePosixPath(path).suffix
    language = _LANGUAGES.get(suffix, suffix[1:])
    longest = max(re.findall(r"`{3,}", "\n".join(lines)), key=len, default="``")
    return f"{longest}`{language}\n"


def writing(path: str, lines: Lines, goal: str = "") -> Prompt:
    """The file, from its first line. `rewrite` and `lines` both go on from this, so the model reads the file once."""
    return Prompt(well_formed(f"Write {path}. {goal}".strip()), prefill=f"{PART} {path}:\n{opening(path, lines)}")


def block(path: str, lines: Sequence[str]) -> str:
    fence = opening(path, lines)
    return fence + text_of(lines) + closing(fence)


def closing(fence: str) -> str:
    return "`" * fence.count("`")


def text_of(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


@dataclass
class Prompts(ABC):
    goal: str
    commands: Commands
    start: Trial
    locked: Collection[str]  # files that are shown, but may not change
    context: int | None  # tokens
    small: bool  # the model cannot keep to the form of a search-and-replace block
    continues: bool  # the model can go on from a prefill

    @abstractmethod
    def edit(self, node: Node, turn: int = 0, others: Sequence[Node] = ()) -> Prompt:
        """Asks for a change, with the failure or the score and what was tried. `others` are to be merged with it."""

    def _tries(self, node: Node, others: Sequence[Node]) -> list[str]:
        """The latest candidates on this path, or the others that are to be merged with it."""
        relatives = (*node.lineage[1:], *node.children)
        tried = others or [each for each in relatives if each.check and each.fate != "merged"]
        return [
            f"Tried before:\n```diff\n{each.thought[:1200]}\n```\n{self._outcome(each)}" for each in tried[-REMEMBERED:]
        ]

    def _aim(self) -> str:
        commands, aims = self.commands, []
        if self.goal:
            is_ended = self.goal.rstrip("\"')").endswith((".", "!", "?"))
            aims.append(f"The goal: {self.goal}{'' if is_ended else '.'}")
        if commands.metric:
            direction = "high" if commands.sign > 0 else "low"
            aims.append(f"The score of {_name(commands.metric)} should be as {direction} as it can be.")
        if commands.check:
            aims.append(f"It must pass {_name(commands.check)}.")
        return " ".join(aims)

    def _output(self, node: Node) -> str:
        if node.check and node.metric is not None:
            return node.check.feedback.partition("\n")[2]
        return node.check.feedback if node.check else self.start.output

    def _outcome(self, node: Node) -> str:
        if node.metric is not None:
            return f"It scored {node.metric:.6g}."
        return "It failed: " + clip(self._output(node).rpartition("\n")[2], 200)


def refusals(node: Node) -> list[str]:
    """Why the latest replies were refused, wherever in the tree: the search may have moved on from their parent."""
    nodes = [node.lineage[0]]
    for each in nodes:
        nodes.extend(each.children)
    latest = sorted(nodes, key=lambda each: each.id)[-REMEMBERED:]
    reasons = [each.why for each in (*node.children[-REMEMBERED:], *latest) if each.fate == "illegal"]
    return [f"An earlier reply was refused, because {reason}." for reason in dict.fromkeys(reasons)]


def _name(command: Command) -> str:
    if callable(command):
        return "the user's own test"
    return f"the command `{command if isinstance(command, str) else shlex.join(command)}`"
