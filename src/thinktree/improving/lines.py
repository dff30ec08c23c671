"""Repair by token tree: where the model would have written another token, the line may be wrong."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thinktree.core.errors import InputError
from thinktree.core.model import Token
from thinktree.core.prompts import Prompt
from thinktree.core.tree import Node
from thinktree.improving.candidates import Candidates
from thinktree.improving.prompts import writing
from thinktree.improving.proposers import EditProposer
from thinktree.improving.source import excerpts, python
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Thought
from thinktree.runtime.sampler import Ask

RIVALS = 6  # of a token, and doubts that one expansion follows
LEAST = 0.003  # probability of a rival
FLOOR = 0.02  # added to a token's own probability, so that the unlikeliest do not take every turn
LINE_TOKENS = 48
CHARACTERS = 4000  # of the files, that are read token by token


class _Doubt(NamedTuple):
    odds: float
    path: str
    line: int  # from 0
    prompt: Prompt  # that ends with the rival
    begun: str  # of the line, up to and with the rival
    rest: str  # of the line, after the token that is there


class Lines(EditProposer):
    """The model reads the code with no word of a bug, and finishes the lines that it would have written otherwise."""

    def __init__(self) -> None:
        self._doubts: dict[Node, list[_Doubt]] = {}

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        if not {"tokens", "scores"} <= set(run.model("propose").capabilities):
            raise InputError("The proposer 'lines' needs an embedded model's probabilities. Use edit or rewrite.")
        await self._read(run, [node for node, _ in wanted if node not in self._doubts])
        taken = [[self._doubts[node].pop() for _ in self._doubts[node][: n * RIVALS]] for node, n in wanted]
        asks = [
            Ask([node], d.prompt, temperature=0) for (node, _), some in zip(wanted, taken, strict=True) for d in some
        ]
        replies = iter(await run.ask("propose", asks))
        return [
            [
                Thought(edit, reply.call)
                for doubt in some
                for reply in next(replies)
                for edit in _edits(node, doubt, reply.text)
            ]
            for (node, _), some in zip(wanted, taken, strict=True)
        ]

    async def _read(self, run: Context, nodes: Sequence[Node]) -> None:
        assert isinstance(run.task, Candidates)
        builder = run.task.prompt_builder
        passages, asks = [], []
        for node in dict.fromkeys(nodes):
            self._doubts[node] = []
            for path, spans in excerpts.shown(builder.editable(node), builder.clues(node), CHARACTERS).items():
                for span in spans:
                    lines = node.state[path]
                    prompt = writing(path, lines)
                    prompt = prompt._replace(max_tokens=1, prefill="", so_far=prompt.prefill)
                    asks.append(Ask([node], prompt, rivals=RIVALS, given="".join(f"{lines[at]}\n" for at in span)))
                    passages.append((node, path, span.start, prompt))
        for (node, path, start, prompt), replies in zip(passages, await run.ask("propose", asks), strict=True):
            self._doubts[node] += [
                doubt for reply in replies for doubt in _doubts(node, path, start, prompt, reply.tokens)
            ]
            self._doubts[node].sort(key=lambda doubt: doubt.odds)


def _doubts(node: Node, path: str, start: int, prompt: Prompt, tokens: Sequence[Token]) -> Iterator[_Doubt]:
    lines, text = node.state[path], ""
    skipped, seen = _given_lines(path, lines), set[str]()
    for token in tokens:
        line, head = start + text.count("\n"), text.rpartition("\n")[2]
        if line < len(lines) and line not in skipped and lines[line].startswith(head) and lines[line].strip():
            rest = lines[line][len(head) + len(token.text) :]
            for rival in token.rivals:
                chance, word = math.exp(rival.logprob), rival.text.strip()
                differs = word != token.text.strip() or not (head + word).strip()
                is_new = _is_a_new_name(word, token.text.strip(), seen)
                if chance >= LEAST and differs and rival.text and not is_new and not word.startswith(("#", '""', "`")):
                    going_on = prompt._replace(
                        max_tokens=LINE_TOKENS, so_far=prompt.so_far + text + rival.text, stop=("\n", "  # ")
                    )
                    yield _Doubt(
                        chance / (math.exp(token.logprob) + FLOOR), path, line, going_on, head + rival.text, rest
                    )
        text += token.text
        if line not in skipped or lines[line].lstrip().startswith(("def ", "import ", "from ")):
            seen.add(token.text.strip())


def _is_a_new_name(rival: str, own: str, seen: set[str]) -> bool:
    """The model would only have called a new variable something else."""
    return (
        all(word.isidentifier() and word not in python.KNOWN_WORDS for word in (rival, own))
        and own not in seen
        and rival not in seen
    )


def _given_lines(path: str, lines: tuple[str, ...]) -> set[int]:
    """Signatures, imports, comments and docstrings say what the code is for, so they are not doubted."""
    if not path.endswith(".py"):
        return set()
    heads = {at for at, line in enumerate(lines) if line.lstrip().startswith(("def ", "class ", "import ", "from "))}
    return heads | python.prose_lines(lines)


def _edits(node: Node, doubt: _Doubt, reply: str) -> Iterator[str]:
    """As diffs: the finished line in place of the old, the one token swapped, and the finished line before the old."""
    old, new = node.state[doubt.path][doubt.line], (doubt.begun + reply).partition("\n")[0].rstrip()
    swapped = (doubt.begun + doubt.rest).partition("\n")[0]
    begins_anew = len(doubt.begun.split()) <= 1 and not new.endswith(":")
    for lines in dict.fromkeys([(new,), (swapped,), *[(new, old)] * begins_anew]):
        lines = tuple(line for line in lines if line.strip())
        version = (*node.state[doubt.path][: doubt.line], *lines, *node.state[doubt.path][doubt.line + 1 :])
        if not doubt.path.endswith(".py") or python.is_worth_running(node.state[doubt.path], version):
            yield f"+++ {doubt.path}\n@@ -{doubt.line + 1} @@\n-{old}\n" + "".join(f"+{line}\n" for line in lines)
