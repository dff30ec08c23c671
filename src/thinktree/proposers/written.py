"""Proposers whose thoughts the model writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.prompts import Prompt, as_prompt
from thinktree.core.text import items
from thinktree.core.tree import Node
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Proposer, Thought
from thinktree.runtime.sampler import Ask, Completion

LISTED_TOKENS = 64  # for each thought of a list, where the prompt sets no limit


class Sampling(Proposer):
    """Independent completions, one thought each."""

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        asks = [Ask([node], _limited(run.task.sample_prompt(node), run.step_tokens), n) for node, n in wanted]
        replies = await run.ask("propose", asks)
        return [[_thought(run, ask.about[0], one) for one in some] for ask, some in zip(asks, replies, strict=True)]


@dataclass(frozen=True)
class Listing(Proposer):
    """Completions that each list several thoughts, merged by their summed confidence."""

    lists: int = option("Lists that are merged.", 1, 1000, default=1, most=8)
    listing = True

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        asks = []
        for node, n in wanted:
            prompt = as_prompt(run.task.list_prompt(node, n))
            limit = n * run.step_tokens if run.step_tokens else prompt.max_tokens or n * LISTED_TOKENS
            asks.append(Ask([node], _limited(prompt, limit), self.lists))
        return [_merged(run, lists) for lists in await run.ask("propose", asks)]


def listed(reply: Completion) -> list[str]:
    """The lines of a list, less a last one that the token limit cut off."""
    return items(reply.text.rpartition("\n")[0] if reply.cut else reply.text)


def _limited(prompt: Prompt | str, limit: int | None) -> Prompt:
    return as_prompt(prompt)._replace(max_tokens=limit) if limit else as_prompt(prompt)


def _thought(run: Context, node: Node, reply: Completion) -> Thought:
    whole = reply.text
    if reply.cut:  # keep the lines, or else the sentences, that were finished
        sentences = re.match(r".*[.!?](?=\s)", whole, re.DOTALL)
        whole = whole.strip(" ").rpartition("\n")[0].strip() or (sentences[0] if sentences else "")
    return Thought(run.task.read_thought(node, whole or reply.text), reply.call, cut=reply.cut and not whole)


def _merged(run: Context, lists: Sequence[Completion]) -> list[Thought]:
    thoughts: dict[str, Thought] = {}
    weights: dict[str, float] = {}
    for reply in lists:
        for text, confidence in dict(map(run.task.confidence, listed(reply))).items():
            weights[text] = weights.get(text, 0) + (1 if confidence is None else confidence)
            thoughts[text] = Thought(text, reply.call, None if confidence is None else weights[text])
    nothing = [Thought("", reply.call, cut=reply.cut) for reply in lists[:1]]  # recorded, so that it is resampled
    return sorted(thoughts.values(), key=lambda thought: -weights[thought.text]) or nothing
