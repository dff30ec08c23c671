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
from thinktree.improving.measure.commands import Commands, Trial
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
_REPLACE = (
    "Give each change as the file's path, and under it:\n<<<<<<< SEARCH\nlines of the file, exactly as they are\n"
    "=======\nthe lines to put in their place\n>>>>>>> REPLACE"
)


def opening(path: str, lines: Lines) -> str:
    """A fence longer than any in the file."""
    suffix, inner = PurePosixPath(path).suffix, re.findall(r"`{3,}", "\n".join(lines))
    return max(["``", *inner], key=len) + "`" + _LANGUAGES.get(suffix, suffix[1:]) + "\n"


def writing(path: str, lines: Lines, goal: str = "") -> Prompt:
    """The file, from its first line. `rewrite` and `lines` both go on from this, so the model reads the file once."""
    return Prompt(well_formed(f"Write {path}. {goal}".strip()), prefill=f"{PART} {path}:\n{opening(path, lines)}")


def _block(path: str, lines: Lines) -> str:
    fence = opening(path, lines)
    return fence + "".join(f"{line}\n" for line in lines) + "`" * fence.count("`")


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
        tried = others or [each for each in (*node.lineage[1:], *node.children) if each.check and each.fate != "merged"]
        tried = [] if self.small and not self.commands.metric else tried[-REMEMBERED:]
        notes = [f"Tried before:\n```diff\n{each.thought[:1200]}\n```\n{self._outcome(each)}" for each in tried]
        request = "Make one change that improves the score." if self.commands.metric else "Find the bug, and fix it."
        text = "\n\n".join(
            [self._files(node.state, node), self._aim(), self._state(node), *notes, *_refusals(node), request]
        )
        if not self.small:
            return Prompt(well_formed(f"{text} First say briefly what is wrong. {_REPLACE}"), 2048)
        return self._replacing(text, node, self.suspect(node, turn))

    def rewrite(self, node: Node, turn: int) -> Prompt:
        """Asks for the same job done afresh. Where a docstring says what that is, the faulty body is not shown."""
        version, part = node.state, self.suspect(node, turn)
        span = part and python.definitions(version[part.path])[part.name]
        if part and span and span.documented and not self.commands.metric:
            lines = version[part.path]
            above = "".join(f"{line}\n" for line in lines[: span.body])
            if self.small and self.continues and len(above) <= self.characters:
                prompt, indent = (
                    writing(part.path, lines, self.goal),
                    lines[span.start].removesuffix(lines[span.start].lstrip()),
                )
                ends = (*_ENDS, "\n\n\n", f"\n{indent}def ")
                return prompt._replace(max_tokens=_room(lines, span), prefill=prompt.prefill + above, prefill_stop=ends)
            version = version | {part.path: (*lines[: span.body], *lines[span.end :])}
            request = f"Write the body of `{part.name}`."
            text = "\n\n".join([self._files(version, node), self.goal, *_refusals(node), request])
            return self._replacing(text.replace("\n\n\n\n", "\n\n"), node, part)
        request = "Write it afresh, in a better way." if self.commands.metric else "It has a bug. Write it afresh."
        text = "\n\n".join([self._files(version, node), self._aim(), *_refusals(node), request])
        return self._replacing(text, node, part)

    def _replacing(self, text: str, node: Node, part: Part | None) -> Prompt:
        """Asks for a function, else for a whole file. A model that can be is handed the first lines of its reply."""
        version, text = node.state, well_formed(text)
        if part:
            lines, span = version[part.path], python.definitions(version[part.path])[part.name]
            head = "".join(f"{line}\n" for line in lines[span.start : span.body])
            room, label = _room(lines, span), f"{PART} {part.path}:\n"
            form = f"Reply with the line '{label.strip()}' and one code block of the functions that change, whole."
            prefill = label + opening(part.path, lines) + head
            if self.small and not self.continues:  # it has to write that opening itself
                room += len(prefill) // 2
            return Prompt(
                text, room if self.small else 2 * room + 1024, prefill=prefill, prefill_stop=_ENDS, instead=form
            )
        path = next((each.path for each in self._ranked(node)), next(iter(self.editable(node))))
        if (size := sum(map(len, version[path]))) > self.characters // len(version):
            return Prompt(f"{text} {_REPLACE}", 1024)
        fence, form = (
            opening(path, version[path]),
            f"Reply with the file's path, and one code block with all of {path}.",
        )
        room = size // 2 + (300 if self.small else 1024)
        return Prompt(
            text, room, prefill=f"{path}:\n{fence}", prefill_stop=("\n" + "`" * fence.count("`"),), instead=form
        )

    def suspect(self, node: Node, turn: int) -> Part | None:
        """A function of a Python file: the likeliest on every other turn."""
        functions = list({part.name: part for part in self._ranked(node) if part.name}.values())[:SUSPECTS]
        return functions[(turn // 2 + 1) % len(functions) if turn % 2 else 0] if functions else None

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
        check, metric, _, sign, _ = self.commands
        aims = [f"The goal: {self.goal}"] if self.goal else []
        aims += (
            [f"The score of {_name(metric)} should be as {'high' if sign > 0 else 'low'} as it can be."]
            if metric
            else []
        )
        return " ".join([*aims, *([f"It must pass {_name(check)}."] if check else [])])

    def _state(self, node: Node) -> str:
        output = self._output(node)[-(800 if self.small else 4000) :]
        printed = f" It printed:\n```\n{output}\n```" if any(map(str.isalpha, output)) else ""
        return ("Now it fails." if node.metric is None else f"Now the score is {node.metric:.6g}.") + printed

    def _output(self, node: Node) -> str:
        if node.check and node.metric is not None:
            return node.check.feedback.partition("\n")[2]
        return node.check.feedback if node.check else self.start.output

    def _outcome(self, node: Node) -> str:
        if node.metric is not None:
            return f"It scored {node.metric:.6g}."
        return "It failed: " + clip(self._output(node).rpartition("\n")[2], 200)


_ENDS = ("```", "\nif __name__", "\nprint(", "\nassert ", "\n# Test", "\n# Example", "\ndef test", "\ndef check(")


def _refusals(node: Node) -> list[str]:
    """Why the latest replies were refused, wherever in the tree: the search may have moved on from their parent."""
    nodes = [node.lineage[0]]
    for each in nodes:
        nodes.extend(each.children)
    latest = sorted(nodes, key=lambda each: each.id)[-REMEMBERED:]
    reasons = [each.why for each in (*node.children[-REMEMBERED:], *latest) if each.fate == "illegal"]
    return [f"An earlier reply was refused, because {reason}." for reason in dict.fromkeys(reasons)]


def _room(lines: Lines, span: python.Span) -> int:
    """Tokens for a function's new body."""
    return sum(map(len, lines[span.body : span.end])) // 2 + 200


def _name(command: object) -> str:
    if callable(command):
        return "the user's own test"
    return f"the command `{command if isinstance(command, str) else shlex.join(command)}`"  # type: ignore[arg-type]
