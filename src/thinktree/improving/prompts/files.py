"""What the prompts under a score share with those for a tiny project."""

from abc import abstractmethod

from thinktree.core.prompts import Prompt
from thinktree.core.text import well_formed
from thinktree.core.tree import Node
from thinktree.improving.edits.replies import PART
from thinktree.improving.prompts.base import ENDS, REPLACE, Prompts, block, closing, opening, text_of
from thinktree.improving.source import excerpts, python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Lines, Version

SUSPECTS = 3  # functions that take turns at being rewritten


class FilePrompts(Prompts):
    """It shows all the files that fit, and asks for a whole function or file."""

    @property
    def characters(self) -> int:
        """Of the files, that a prompt may show: at most a third of the context, or so."""
        usual = 6_000 if self.small else 40_000
        return min(usual, self.context or usual)

    @abstractmethod
    def rewrite(self, node: Node, turn: int) -> Prompt:
        """Asks for the same job done afresh."""

    def brief(self, node: Node) -> str:
        """What a model is told before it reads the files, for the proposer `lines`."""
        return ""

    def editable(self, node: Node) -> Version:
        return {path: lines for path, lines in node.state.items() if path not in self.locked}

    def clues(self, node: Node) -> str:
        return f"{self.goal}\n{self._output(node)}"

    def suspect(self, node: Node, turn: int) -> Part | None:
        """A function of a Python file: the likeliest on every other turn."""
        by_name = {part.name: part for part in self._ranked(node) if part.name}
        functions = list(by_name.values())[:SUSPECTS]
        if not functions:
            return None
        if turn % 2 == 0:
            return functions[0]
        return functions[(turn // 2 + 1) % len(functions)]

    def likeliest_file(self, node: Node) -> str:
        ranked = self._ranked(node)
        return ranked[0].path if ranked else next(iter(self.editable(node)))

    def _replacing(self, text: str, node: Node, part: Part | None) -> Prompt:
        """Asks for a function, else for a whole file. A model that takes a prefill gets its reply's first lines."""
        text = well_formed(text)
        return self._replacing_function(text, node, part) if part else self._replacing_file(text, node)

    def _replacing_function(self, text: str, node: Node, part: Part) -> Prompt:
        lines, span = node.state[part.path], span_of(node, part)
        label = f"{PART} {part.path}:"
        prefill = f"{label}\n" + opening(part.path, lines) + text_of(lines[span.start : span.body])
        room = room_for(lines, span)
        if not self.small:
            room = 2 * room + 1024
        elif not self.continues:  # it has to write that opening itself
            room += len(prefill) // 2
        form = f"Reply with the line '{label}' and one code block of the functions that change, whole."
        return Prompt(text, room, prefill=prefill, prefill_stop=ENDS, instead=form)

    def _replacing_file(self, text: str, node: Node) -> Prompt:
        path = self.likeliest_file(node)
        lines = node.state[path]
        size = sum(map(len, lines))
        if size > self.characters // len(node.state):
            return Prompt(f"{text} {REPLACE}", 1024)
        fence = opening(path, lines)
        room = size // 2 + (300 if self.small else 1024)
        form = f"Reply with the file's path, and one code block with all of {path}."
        return Prompt(text, room, prefill=f"{path}:\n{fence}", prefill_stop=(f"\n{closing(fence)}",), instead=form)

    def _ranked(self, node: Node) -> list[Part]:
        """The tests help to rank the code that they call."""
        return [part for part in excerpts.ranked(node.state, self.clues(node)) if part.path not in self.locked]

    def _files(self, version: Version, node: Node) -> str:
        shown = []
        for path, spans in excerpts.shown(version, self.clues(node), self.characters).items():
            for span in spans:
                where = "" if len(span) == len(version[path]) else f", lines {span.start + 1} to {span.stop}"
                shown.append(f"{path}{where}:\n{block(path, version[path][span.start : span.stop])}")
        return "\n\n".join(shown)

    def _state(self, node: Node) -> str:
        now = "Now it fails." if node.metric is None else f"Now the score is {node.metric:.6g}."
        shown = 800 if self.small else 4000
        output = self._output(node)[-shown:]
        return f"{now} It printed:\n```\n{output}\n```" if any(map(str.isalpha, output)) else now


def span_of(node: Node, part: Part) -> python.Span:
    return python.definitions(node.state[part.path])[part.name]


def room_for(lines: Lines, span: python.Span) -> int:
    """Tokens for a function's new body."""
    return sum(map(len, lines[span.body : span.end])) // 2 + 200
