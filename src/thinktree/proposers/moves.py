"""Proposers for a task that lists its legal moves."""

import math
from collections.abc import Sequence

from thinktree.core.abilities import ListsMoves
from thinktree.core.errors import InputError
from thinktree.core.prompts import Prompt, as_prompt
from thinktree.core.task import Task
from thinktree.core.tree import Node
from thinktree.proposers.written import LISTED_TOKENS, listed
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Proposer, Thought
from thinktree.runtime.sampler import Ask, Completion


class _Moves(Proposer):
    listing = True

    def suit(self, task: Task) -> None:
        if not isinstance(task, ListsMoves):
            raise InputError(
                f"The proposers 'legal' and 'ranked' need a task that lists its legal moves, and '{task.name}' does "
                "not. Use --proposer sample or list, or give the task a moves() method."
            )


class Legal(_Moves):
    """Every legal move, with no model."""

    exhaustive = True

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        assert isinstance(run.task, ListsMoves)
        return [[Thought(move) for move in run.task.moves(node.state)] for node, _ in wanted]


class Ranked(_Moves):
    """The legal moves, the model's likeliest first. It scores each if it can, and else picks from the list."""

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        assert isinstance(run.task, ListsMoves)
        moves = {node: list(run.task.moves(node.state)) for node, _ in wanted}
        asks = [_ask(run, node, moves[node], n) for node, n in wanted if len(moves[node]) > n]
        proposals = {node: [Thought(move) for move in some] for node, some in moves.items()}
        for ask, replies in zip(asks, await run.ask("propose", asks), strict=True):
            node = ask.about[0]
            proposals[node] = [Thought(move, r.call) for r in replies for move in _in_order(moves[node], r)]
        return list(proposals.values())


def _ask(run: Context, node: Node, moves: list[str], n: int) -> Ask:
    if "scores" in run.model("propose").capabilities:
        prompt = as_prompt(run.task.sample_prompt(node))
        return Ask([node], prompt._replace(max_tokens=len("".join(moves).encode())), continuations=tuple(moves))
    text = "\n".join([run.task.describe(node), "The legal next steps:", *moves, ""])
    text += f"\nCopy the {n} most promising of them, the best first, one a line, and write nothing else."
    return Ask([node], Prompt(text, n * LISTED_TOKENS))


def _in_order(moves: list[str], reply: Completion) -> list[str]:
    logprobs = reply.logprobs
    if logprobs:
        return sorted(moves, key=lambda move: -logprobs.get(move, -math.inf))
    lines = ["".join(line.split()) for line in listed(reply)]

    def place(move: str) -> int:
        squeezed = "".join(move.split())
        return next((at for at, line in enumerate(lines) if squeezed.startswith(line) or squeezed in line), len(lines))

    return sorted(moves, key=place)
