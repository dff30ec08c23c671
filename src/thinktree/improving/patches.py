"""Short replies: the model writes from a line on, and is stopped when it rejoins the old code."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thinktree.core.prompts import Prompt
from thinktree.core.tree import Node
from thinktree.improving.edits import fences
from thinktree.improving.edits.fragments import indent
from thinktree.improving.source import languages, python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Lines
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Thought
from thinktree.runtime.sampler import Ask, Completion

AHEAD = 12  # old lines at which a reply may rejoin
TELLING = 8  # characters of such a line: new code has its own `else:` and `}`


class Place(NamedTuple):
    node: Node
    part: Part
    line: int  # from 0
    begun: str = ""  # of the new line

    @property
    def lines(self) -> Lines:
        lines: Lines = self.node.state[self.part.path]
        return lines

    def ask(self, run: Context, prompt: Prompt, n: int = 1, temperature: float | None = None) -> Ask:
        """A stop is no part of a reply, so only a model that names its tokens can tell at which line it stopped."""
        if "tokens" not in run.model("propose").capabilities:
            return Ask([self.node], prompt, n, temperature)
        stops = (*prompt.prefill_stop, *(f"\n{line}\n" for line in self._ahead()))
        return Ask([self.node], prompt._replace(prefill_stop=stops), n, temperature, rivals=1)

    def versions(self, reply: Completion, continued: bool) -> Iterator[tuple[int, Lines]]:
        """The ways to read a reply: where the old lines that it replaces end, and the new ones."""
        new = self._written(reply) if continued else self._quoted(reply)
        if not new:
            return
        ahead = self.lines[self.line : self.part.end]
        if new[-1] in ahead:
            yield self.line + ahead.index(new[-1]) + 1, new
        elif self.begun and not reply.cut:  # it was writing the function out, and has ended it
            yield self.part.end, new
        else:
            yield self.line + 1, new
        if len(new) > 1:  # a good first line is often followed by needless ones
            yield self.line + 1, new[:1]

    def diff(self, end: int, new: Lines) -> str:
        gone = "".join(f"-{line}\n" for line in self.lines[self.line : end])
        come = "".join(f"+{line}\n" for line in new)
        return f"+++ {self.part.path}\n@@ -{self.line + 1} @@\n{gone}{come}"

    def thought(self, run: Context, reply: Completion) -> Thought:
        """The likeliest reading, even if it is of no use: a refusal counts against the patience, and says why."""
        readings = self.versions(reply, _continues(run))
        end, new = next(readings, (self.line + 1, self.lines[self.line : self.line + 1]))
        return Thought(self.diff(end, new), reply.call)

    def _ahead(self) -> list[str]:
        lines = self.lines[self.line : self.part.end]
        return list(dict.fromkeys(line for line in lines if len(line.strip()) >= TELLING))[:AHEAD]

    def _written(self, reply: Completion) -> Lines:
        text = self.begun + reply.text
        spelled = "".join(token.text for token in reply.tokens)
        rejoined = [line for line in self._ahead() if f"\n{line}\n" in spelled]
        lines = text.split("\n")[: -1 if reply.cut else None]
        return self._within_part([*lines, *rejoined[:1]])

    def _quoted(self, reply: Completion) -> Lines:
        """A model that writes its own block may leave out the indent."""
        blocks, _ = fences.read({self.part.path: self.lines}, reply.text)
        if not blocks or not blocks[-1].closed:
            return ()
        text = textwrap.indent(textwrap.dedent("\n".join(blocks[-1].lines)), indent(self.lines[self.line]))
        return self._within_part(text.split("\n"))

    def _within_part(self, lines: Sequence[str]) -> Lines:
        """Without what follows the function, and without the remarks that a model makes on its own change."""
        margin, kept = len(indent(self.lines[self.part.start])), list[str]()
        for line in lines:
            is_outside = line.strip() and len(indent(line)) <= margin and not line.lstrip().startswith(("}", ")", "]"))
            if (
                is_outside
                and kept
                and self.line > self.part.start
                and line not in self.lines[self.line : self.part.end]
            ):
                break
            is_a_remark = line.lstrip().startswith(("# ", "// ")) and languages.language(self.part.path)
            if line in self.lines or not is_a_remark:
                kept.append(line if line in self.lines else line.rstrip())
        while kept and not kept[-1].strip():
            kept.pop()
        return tuple(kept)


async def written(run: Context, places: Sequence[Place], asks: Sequence[Ask]) -> list[Thought]:
    """As diffs, those of the replies that are new and could run."""
    thoughts = []
    for place, replies in zip(places, await run.ask("propose", asks), strict=True):
        path, old = place.part.path, place.lines
        seen = run.memo.setdefault(("patched", place.node, path), {old})
        for reply in replies:
            for end, new in place.versions(reply, _continues(run)):
                version = (*old[: place.line], *new, *old[end:])
                if version not in seen and _is_worth_running(path, old, version):
                    thoughts.append(Thought(place.diff(end, new), reply.call))
                seen.add(version)
    return thoughts


def _continues(run: Context) -> bool:
    return "continues" in run.model("propose").capabilities


def _is_worth_running(path: str, old: Lines, new: Lines) -> bool:
    if path.endswith(".py"):
        return python.is_worth_running(old, new)
    return languages.parses(path, new) or not languages.parses(path, old)
