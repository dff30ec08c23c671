"""Proposes words that fit the grid, through a server that keeps a reply to a pattern."""

from collections.abc import Sequence

from thinktree.core.errors import InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Task
from thinktree.core.tree import Node
from thinktree.runtime.context import Context
from thinktree.runtime.forks import probability
from thinktree.runtime.parts import Proposer, Thought
from thinktree.runtime.sampler import Ask, Completion
from thinktree.tasks.crossword.board import BLANK
from thinktree.tasks.crossword.task import Crossword, bare_word_prompt


class Fitting(Proposer):
    """Words drawn for each open clue under the pattern of its letters, the likeliest first."""

    listing, leads = True, False

    def __init__(self) -> None:
        self._given: dict[Node, set[str]] = {}  # a node that is asked again gets the next ones

    def suit(self, task: Task) -> None:
        if not isinstance(task, Crossword):
            raise InputError(f"The proposer 'fitting' is for --task crossword, not {task.name}. Use --proposer list.")

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        model = run.model("propose")
        if not {"patterns", "grammars"} & set(model.capabilities):
            raise InputError(f"{model.name} cannot be kept to a word's pattern. Use --proposer list.")
        asks: dict[Prompt, Ask] = {}
        for node, n in wanted:
            for prompt in _prompts(node).values():
                missing = n + len(self._given.setdefault(node, set())) - len(_drawn(run, prompt))
                if missing > 0:
                    asks[prompt] = Ask([node], prompt, missing, rivals=1, grammar={"regex": prompt.pattern})
        for prompt, replies in zip(asks, await run.ask("propose", list(asks.values())), strict=True):
            _drawn(run, prompt).extend(replies)
        return [self._next(run, node, n) for node, n in wanted]

    def _next(self, run: Context, node: Node, n: int) -> list[Thought]:
        thoughts = {}
        for slot, prompt in _prompts(node).items():
            for reply in _drawn(run, prompt):
                text = f"{slot}. {reply.text.strip().upper()}"
                if text not in self._given[node]:
                    chance = probability(reply) if reply.tokens else 0.0
                    thoughts[text] = Thought(text, reply.call, chance)
        best = sorted(thoughts.values(), key=lambda thought: -(thought.confidence or 0))[:n]
        self._given[node].update(thought.text for thought in best)
        return best


def _prompts(node: Node) -> dict[str, Prompt]:
    board = node.state
    return {slot: bare_word_prompt(board, slot) for slot in board.open if BLANK in board.letters(slot)}


def _drawn(run: Context, prompt: Prompt) -> list[Completion]:
    """States share the words of the same clue and letters."""
    drawn: list[Completion] = run.memo.setdefault((Fitting, id(run.model("propose")), prompt), [])
    return drawn
