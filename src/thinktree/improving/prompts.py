"""What the model is told of the files, the goal and the earlier tries. The holdout is never part of it."""

import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from thinktree.core.prompts import Prompt
from thinktree.core.text import clip, well_formed
from thinktree.core.tree import Node
from thinktree.improving.edits.replies import PART
from thinktree.improving.measure.commands import Command, Commands, Trial
from thinktree.improving.source import excerpts, python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Lines, Version

REMEMBERED = 3  # earlier tries that a prompt shows
SUSPECTS = 3  # functions that take turns at being rewritten

_LANGUAGES = {
    ".py": "python",
    ".js": "javascript",
    ".ts": "typescript",
    ".rs": "rust",
    ".txt": "text",
    ".md": "markdown",
}
_ENDS = ("```", "\nif __name__", "\nprint(", "\nassert ", "\n# Test", "\n# Example", "\ndef test", "\ndef check(")
_REPLACE = (
    "Give each change as the file's path, and under it:\n<<<<<<< SEARCH\nlines of the file, exactly as they are\n"
    "=======\nthe lines to put in their place\n>>>>>>> REPLACE"
)


def opening(path: str, lines: Lines) -> str:
    """A fence longer than any in the file."""
    suffix = PurePosixPath(path).suffix
    language = _LANGUAGES.get(suffix, suffix[1:])
    longest = max(re.findall(r"`{3,}", "\n".join(lines)), key=len, default="``")
    return f"{longest}`{language}\n"


def writing(path: str, lines: Lines, goal: str = "") -> Prompt:
    """The file, from its first line. `rewrite` and `lines` both go on from this, so the model reads the file once."""
    return Prompt(well_formed(f"Write {path}. {goal}".strip()), prefill=f"{PART} {path}:\n{opening(path, lines)}")


def _block(path: str, lines: Lines) -> str:
    fence = opening(path, lines)
    return fence + _text(lines) + _closing(fence)


def _closing(fence: str) -> str:
    return "`" * fence.count("`")


def _text(lines: Lines) -> str:
    return "".join(f"{line}\n" for line in lines)


class PromptBuilder(NamedTuple):
    goal: str
    commands: Commands
    start: Trial
    characters: int  # of the files, that a prompt may show
    small: bool  # the model cannot keep to the form of a search-and-replace block
    locked: Collection[str] = ()  # files that are shown, but may not change
    continues: bool = False  # the model can go on from a prefill

    def editable(self, node: Node) -> Version:
        return {path: lines for path, lines in node.state.items() if path not in self.locked}

    def clues(self, node: Node) -> str:
        return f"{self.goal}\n{self._output(node)}"

    def edit(self, node: Node, turn: int = 0, others: Sequence[Node] = ()) -> Prompt:
        """Asks for a change, with the failure or the score and what was tried."""
        request = "Make one change that improves the score." if self.commands.metric else "Find the bug, and fix it."
        parts = [self._files(node.state, node), self._aim(), self._state(node), *self._tries(node, others)]
        text = "\n\n".join([*parts, *_refusals(node), request])
        if not self.small:
            return Prompt(well_formed(f"{text} First say briefly what is wrong. {_REPLACE}"), 2048)
        return self._replacing(text, node, self.suspect(node, turn))

    def rewrite(self, node: Node, turn: int) -> Prompt:
        """Asks for the same job done afresh. Where a docstring says what that is, the faulty body is not shown."""
        part = self.suspect(node, turn)
        if part and _span(node, part).documented and not self.commands.metric:
            return self._from_docstring(node, part)
        request = "Write it afresh, in a better way." if self.commands.metric else "It has a bug. Write it afresh."
        text = "\n\n".join([self._files(node.state, node), self._aim(), *_refusals(node), request])
        return self._replacing(text, node, part)

    def suspect(self, node: Node, turn: int) -> Part | None:
        """A function of a Python file: the likeliest on every other turn."""
        by_name = {part.name: part for part in self._ranked(node) if part.name}
        functions = list(by_name.values())[:SUSPECTS]
        if not functions:
            return None
        if turn % 2 == 0:
            return functions[0]
        return functions[(turn // 2 + 1) % len(functions)]

    def _from_docstring(self, node: Node, part: Part) -> Prompt:
        """A small model goes on from the file as far as the docstring. Any other sees the file without the body."""
        lines, span = node.state[part.path], _span(node, part)
        above = _text(lines[: span.body])
        if self.small and self.continues and len(above) <= self.characters:
            prompt = writing(part.path, lines, self.goal)
            indent = lines[span.start].removesuffix(lines[span.start].lstrip())
            ends = (*_ENDS, "\n\n\n", f"\n{indent}def ")
            return prompt._replace(max_tokens=_room(lines, span), prefill=prompt.prefill + above, prefill_stop=ends)
        without_body = node.state | {part.path: (*lines[: span.body], *lines[span.end :])}
        request = f"Write the body of `{part.name}`."
        text = "\n\n".join([self._files(without_body, node), self.goal, *_refusals(node), request])
        return self._replacing(text.replace("\n\n\n\n", "\n\n"), node, part)

    def _replacing(self, text: str, node: Node, part: Part | None) -> Prompt:
        """Asks for a function, else for a whole file. A model that takes a prefill gets its reply's first lines."""
        text = well_formed(text)
        return self._replacing_function(text, node, part) if part else self._replacing_file(text, node)

    def _replacing_function(self, text: str, node: Node, part: Part) -> Prompt:
        lines, span = node.state[part.path], _span(node, part)
        label = f"{PART} {part.path}:"
        prefill = f"{label}\n" + opening(part.path, lines) + _text(lines[span.start : span.body])
        room = _room(lines, span)
        if not self.small:
            room = 2 * room + 1024
        elif not self.continues:  # it has to write that opening itself
            room += len(prefill) // 2
        form = f"Reply with the line '{label}' and one code block of the functions that change, whole."
        return Prompt(text, room, prefill=prefill, prefill_stop=_ENDS, instead=form)

    def _replacing_file(self, text: str, node: Node) -> Prompt:
        ranked = self._ranked(node)
        path = ranked[0].path if ranked else next(iter(self.editable(node)))
        lines = node.state[path]
        size = sum(map(len, lines))
        if size > self.characters // len(node.state):
            return Prompt(f"{text} {_REPLACE}", 1024)
        fence = opening(path, lines)
        room = size // 2 + (300 if self.small else 1024)
        form = f"Reply with the file's path, and one code block with all of {path}."
        return Prompt(text, room, prefill=f"{path}:\n{fence}", prefill_stop=(f"\n{_closing(fence)}",), instead=form)

    def _tries(self, node: Node, others: Sequence[Node]) -> list[str]:
        """The latest candidates on this path, or the others that are to be merged with it."""
        if self.small and not self.commands.metric:
            return []
        relatives = (*node.lineage[1:], *node.children)
        tried = others or [each for each in relatives if each.check and each.fate != "merged"]
        return [
            f"Tried before:\n```diff\n{each.thought[:1200]}\n```\n{self._outcome(each)}" for each in tried[-REMEMBERED:]
        ]

    def _ranked(self, node: Node) -> list[Part]:
        """The tests help to rank the code that they call."""
        return [part for part in excerpts.ranked(node.state, self.clues(node)) if part.path not in self.locked]

    def _files(self, version: Version, node: Node) -> str:
        shown = []
        for path, spans in excerpts.shown(version, self.clues(node), self.characters).items():
            for span in spans:
                where = "" if len(span) == len(version[path]) else f", lines {span.start + 1} to {span.stop}"
                shown.append(f"{path}{where}:\n{_block(path, version[path][span.start : span.stop])}")
        return "\n\n".join(shown)

    def _aim(self) -> str:
        commands, aims = self.commands, []
        if self.goal:
            aims.append(f"The goal: {self.goal}")
        if commands.metric:
            direction = "high" if commands.sign > 0 else "low"
            aims.append(f"The score of {_name(commands.metric)} should be as {direction} as it can be.")
        if commands.check:
            aims.append(f"It must pass {_name(commands.check)}.")
        return " ".join(aims)

    def _state(self, node: Node) -> str:
        now = "Now it fails." if node.metric is None else f"Now the score is {node.metric:.6g}."
        shown = 800 if self.small else 4000
        output = self._output(node)[-shown:]
        return f"{now} It printed:\n```\n{output}\n```" if any(map(str.isalpha, output)) else now

    def _output(self, node: Node) -> str:
        if node.check and node.metric is not None:
            return node.check.feedback.partition("\n")[2]
        return node.check.feedback if node.check else self.start.output

    def _outcome(self, node: Node) -> str:
        if node.metric is not None:
            return f"It scored {node.metric:.6g}."
        return "It failed: " + clip(self._output(node).rpartition("\n")[2], 200)


def _refusals(node: Node) -> list[str]:
    """Why the latest replies were refused, wherever in the tree: the search may have moved on from their parent."""
    nodes = [node.lineage[0]]
    for each in nodes:
        nodes.extend(each.children)
    latest = sorted(nodes, key=lambda each: each.id)[-REMEMBERED:]
    reasons = [each.why for each in (*node.children[-REMEMBERED:], *latest) if each.fate == "illegal"]
    return [f"An earlier reply was refused, because {reason}." for reason in dict.fromkeys(reasons)]


def _span(node: Node, part: Part) -> python.Span:
    return python.definitions(node.state[part.path])[part.name]


def _room(lines: Lines, span: python.Span) -> int:
    """Tokens for a function's new body."""
    return sum(map(len, lines[span.body : span.end])) // 2 + 200


def _name(command: Command) -> str:
    if callable(command):
        return "the user's own test"
    return f"the command `{command if isinstance(command, str) else shlex.join(command)}`"
