"""Two ways to ask a model for an edit."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

from thinktree.core.errors import InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Task
from thinktree.core.tree import Node
from thinktree.improving.candidates import Candidates, FileTask
from thinktree.improving.prompts import PromptBuilder
from thinktree.improving.source.excerpts import Part
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Proposer, Thought
from thinktree.runtime.sampler import Ask, Completion


class EditProposer(Proposer):
    whole = True

    def suit(self, task: Task) -> None:
        if not isinstance(task, FileTask):
            raise InputError("The proposers edit, rewrite and lines are for 'thinktree improve'. Use sample or list.")


class _Prompting(EditProposer):
    """The first reply to a node is greedy: it is the model's best guess."""

    def __init__(self) -> None:
        self._turns = Counter[Node]()

    @abstractmethod
    def prompt(self, builder: PromptBuilder, node: Node, turn: int) -> Prompt: ...

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        assert isinstance(run.task, Candidates)
        asks, suspects = [], []
        for node, n in wanted:
            for turn in range(self._turns[node], self._turns[node] + n):
                prompt = self.prompt(run.task.prompt_builder, node, turn)
                prompt = prompt._replace(max_tokens=run.step_tokens or prompt.max_tokens)
                asks.append(Ask([node], prompt, temperature=None if turn else 0))
                suspects.append(run.task.prompt_builder.suspect(node, turn) if prompt.prefill else None)
            self._turns[node] += n
        thoughts = (
            [_thought(ask, suspect, reply) for reply in replies]
            for ask, suspect, replies in zip(asks, suspects, await run.ask("propose", asks), strict=True)
        )
        return [[thought for _ in range(n) for thought in next(thoughts)] for _, n in wanted]


def _thought(ask: Ask, suspect: Part | None, reply: Completion) -> Thought:
    thought = Thought(reply.text, reply.call, cut=reply.cut)
    if suspect and "." in suspect.name and reply.text.startswith(ask.prompt.prefill):
        # The method's first lines were ours, and several classes may have a method that begins so.
        return thought._replace(text=f"{suspect.name}\n{reply.text}")
    return thought


class Editing(_Prompting):
    """The model sees the failure or the score, and what was tried on this path."""

    def prompt(self, builder: PromptBuilder, node: Node, turn: int) -> Prompt:
        return builder.edit(node, turn)


class Rewriting(_Prompting):
    """The model writes a function or a file afresh."""

    def prompt(self, builder: PromptBuilder, node: Node, turn: int) -> Prompt:
        return builder.rewrite(node, turn)
