"""The prompts under a score. What changes least comes first, so that a model's cache can spare it the reading."""

import re
from collections.abc import Sequence

from thinktree.core.measurement import cut_lines, fitting
from thinktree.core.prompts import Prompt
from thinktree.core.text import well_formed
from thinktree.core.tree import Node
from thinktree.improving.edits.fragments import indent
from thinktree.improving.prompts.base import (
    PATCH_TOKENS,
    REMEMBERED,
    REPLACE,
    block,
    closing,
    opening,
    refusals,
    text_of,
)
from thinktree.improving.prompts.files import SUSPECTS, FilePrompts, span_of
from thinktree.improving.source import files, languages, python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.tokens import is_comment

# What a small model adds to prose, by the heading that it goes under.
ADDITIONS = {"Examples:": "a few examples", "Keep in mind:": "a few plain sentences"}
ITEMS = 6  # of one addition
_SENTENCE = re.compile(r"(?:\b\w+,? ){3}\w+[.!?:](?:\s|$)")
# A place for the input, or a cue for the answer, has to stay last.
_TEMPLATE = re.compile(r"\{\{? ?\w+ ?\}|:\s*\Z")


class ScorePrompts(FilePrompts):
    def edit(self, node: Node, turn: int = 0, others: Sequence[Node] = ()) -> Prompt:
        if self.small and not others and (addition := self._addition(node, turn)):
            return addition
        if others:
            parts = [self._rival(node, other) for other in others]
            request = "Write one version that keeps what each does well."
        else:
            # A small model copies a failed edit that it is shown, and reads slowly.
            parts = [] if self.small else self._failed_edits(node)
            request = f"{self._focus(node, turn)}Make one change that improves the score."
        text = "\n\n".join([*self._situation(node), *parts, *refusals(node), request])
        if not self.small:
            return Prompt(well_formed(f"{text} First say briefly what is wrong. {REPLACE}"), 2048)
        part = self.suspect(node, turn)
        prompt = self._replacing(text, node, part)
        return prompt._replace(prefill=prompt.prefill + _comment_in(node, part)) if part else prompt

    def rewrite(self, node: Node, turn: int) -> Prompt:
        part, request = self.suspect(node, turn), "Write it afresh, in a way that scores better. Keep it short."
        if self.small and part:  # asked for a short function, it packs the same work into fewer lines
            request = f"Write a better version of `{part.name}`. Keep what it does right."
        prompt = self._replacing("\n\n".join([*self._situation(node), *refusals(node), request]), node, part)
        if not (self.small and part) or "." in part.name:
            return prompt
        # It finds other ways where it may begin with the imports.
        label, fence, head = prompt.prefill.split("\n", 2)
        return prompt._replace(prefill=f"{label}\n{fence}\n", max_tokens=(prompt.max_tokens or 0) + len(head) // 2)

    def line_weights(self, node: Node) -> dict[tuple[Part, int], float]:
        """The lines inside the likeliest code. A long one that lies deep tends to do the most."""
        weights = {}
        code = [part for part in self._ranked(node) if languages.language(part.path)]
        for rank, part in enumerate(code[:SUSPECTS], 1):
            lines = node.state[part.path]
            prose = python.prose_lines(lines) if part.path.endswith(".py") else set()
            for at, line in enumerate(part.of(node.state), part.start):
                depth = len(indent(line)) - len(indent(lines[part.start]))
                if depth > 0 and at not in prose and not is_comment(line) and any(map(str.isalnum, line)):
                    weights[part, at] = depth * len(line.strip()) / rank
        return weights

    def replacing_line(self, node: Node, path: str, line: int) -> Prompt:
        """For a small model, which often breaks a function that it writes out. It replies with the new lines only."""
        lines = node.state[path]
        quoted, fence = block(path, [lines[line]]), opening(path, lines)
        return Prompt(
            well_formed("\n\n".join([*self._situation(node), "Change one line, so that the score improves."])),
            PATCH_TOKENS,
            so_far=f"This line can be better:\n{quoted}\nReplace it with:\n{fence}",
            prefill_stop=(closing(fence),),
            instead=f"Reply with one code block of the lines to put in the place of this one:\n{quoted}",
        )

    def brief(self, node: Node) -> str:
        return f"{self._aim()}\n\n{self._state(node)}"

    @property
    def _room(self) -> int:
        """Characters of feedback. The least holds 30 misses of a line each."""
        usual = 4_000 if self.small else 12_000
        return min(usual, self.context or usual)

    def _situation(self, node: Node) -> list[str]:
        return [self._aim(), self._files(node.state, node), self._state(node)]

    def _addition(self, node: Node, turn: int) -> Prompt | None:
        """A small model that is to edit a prompt copies it. So it goes on from the end, under a new heading."""
        path = self.likeliest_file(node)
        old = text_of(node.state[path])
        is_prose = path.endswith((".txt", ".md", ".prompt")) and _SENTENCE.search(old) and not _TEMPLATE.search(old)
        choices = [*(heading for heading in ADDITIONS if heading not in old), None]
        heading = choices[turn % len(choices)]
        if not (heading and is_prose and any(map(str.isalpha, self._output(node)))):
            return None
        request = f"Add {ADDITIONS[heading]} to the end of the text that would mend these failures and their like."
        prompt = self._replacing("\n\n".join([*self._situation(node), request]), node, None)
        if not prompt.prefill:  # the file is too long to write out
            return None
        stops = (*prompt.prefill_stop, "\n\n", f"\n{ITEMS + 1}.")
        return prompt._replace(prefill=f"{prompt.prefill}{old}\n{heading}\n1.", prefill_stop=stops)

    def _output(self, node: Node) -> str:
        if node.measurement:
            return node.measurement.report(self.commands.sign, self._room)
        return cut_lines(super()._output(node).splitlines(), self._room)

    def _state(self, node: Node) -> str:
        now = "Now it fails." if node.metric is None else f"Now the score is {node.metric:.6g}."
        output = self._output(node)
        return f"{now} It printed:\n{block('', output.splitlines())}" if any(map(str.isalpha, output)) else now

    def _focus(self, node: Node, turn: int) -> str:
        """Later tries at a version each begin from another failure, so that they differ."""
        failures = node.measurement.failures(self.commands.sign) if node.measurement else []
        if not turn or len(failures) < 2:
            return ""
        return f"Begin with this example, and mend others of its kind:\n{failures[turn % len(failures)].line()}\n\n"

    def _failed_edits(self, node: Node) -> list[str]:
        tried = [child for child in node.children if child.check and child.fate != "merged"]
        return [
            f"Tried on this version:\n{self._diff(node, child, 1200)}\n{self._outcome(child)}"
            for child in tried[-REMEMBERED:]
        ]

    def _rival(self, node: Node, other: Node) -> str:
        """Another version, and the examples on which it does better."""
        text = f"Another version differs like this:\n{self._diff(node, other, self._room // 2)}\n{self._outcome(other)}"
        if not (node.measurement and other.measurement):
            return text
        sign = self.commands.sign
        theirs = {each.id: each.height(sign) for each in other.measurement.examples}
        failures = [each for each in node.measurement.failures(sign) if each.id in theirs]
        won = [each.line() for each in failures if theirs[each.id] > each.height(sign)]
        if not won:
            return text
        return "\n".join([f"{text} It does better on {len(won)} of the examples, such as:", *fitting(won, 600)])

    def _diff(self, node: Node, other: Node, room: int) -> str:
        lines = files.changes(node.state, other.state).splitlines()
        return block("changes.diff", cut_lines(lines, room).splitlines())


def _comment_in(node: Node, part: Part) -> str:
    """A small model that begins a body with a comment plans its change, and is less apt to copy the old one."""
    span = span_of(node, part)
    return next((f"{indent(line)}#" for line in node.state[part.path][span.body : span.end] if line.strip()), "")
