"""Lists steps by a token tree, where sampling would write the same few again and again."""

from collections.abc import Sequence

from thinktree.core.abilities import NarrowsSteps
from thinktree.core.prompts import Prompt, as_prompt
from thinktree.core.tree import Node
from thinktree.runtime.context import Context
from thinktree.runtime.forks import likeliest, probability
from thinktree.runtime.parts import Proposer, Thought


class Likeliest(Proposer):
    """The model's likeliest steps, each once, with its probability as its confidence."""

    listing, leads = True, False

    def __init__(self) -> None:
        self._given: dict[Node, set[str]] = {}  # a node that is asked again gets the next ones

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        asks = [
            (node, prompt, n + len(self._given.setdefault(node, set())))
            for node, n in wanted
            for prompt in _prompts(run, node)
        ]
        found: dict[Node, list[Thought]] = {node: [] for node, _ in wanted}
        for (node, *_), replies in zip(asks, await likeliest(run, "propose", asks), strict=True):
            found[node] += [
                Thought(run.task.read_thought(node, reply.text), reply.call, probability(reply), reply.cut)
                for reply in replies
            ]
        return [self._next(node, found[node], n) for node, n in wanted]

    def _next(self, node: Node, thoughts: list[Thought], n: int) -> list[Thought]:
        fresh: dict[str, Thought] = {}
        for thought in sorted(thoughts, key=lambda thought: -(thought.confidence or 0)):
            if thought.text not in self._given[node] and len(fresh) < n:
                fresh.setdefault(thought.text, thought)
        self._given[node].update(fresh)
        return list(fresh.values())


def _prompts(run: Context, node: Node) -> Sequence[Prompt]:
    task = run.task
    return task.step_prompts(node) if isinstance(task, NarrowsSteps) else [as_prompt(task.sample_prompt(node))]
