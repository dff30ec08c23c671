"""After the search: finishes an answer if there is none, and has the judge compare them if there are several."""

from collections.abc import Iterator

from thinktree.core.abilities import AnswersInPart
from thinktree.core.tree import Node
from thinktree.runtime.clock import Halt
from thinktree.runtime.ending import leading_answers
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run
from thinktree.runtime.sampler import Ask
from thinktree.runtime.state import RunState

SHORTEST_FINISH = 32  # tokens: a reply with less room is not worth its prompt


async def judge_answers(state: RunState, even_one: bool) -> None:
    answers = leading_answers(state)
    if not answers or (answers[0].check and not state.task.judge_solved):
        return
    if len(state.builder.finished) > 1 or even_one:
        await state.score([node for node in answers if not (node.score and state.plan.judge.absolute)])


async def finish(state: RunState) -> None:
    """With no answer in hand, let the model write one from the best open path, out of what was held back."""
    clock = state.gateway.clock
    spent = clock.halt
    if not state.gateway.asked or isinstance(state.task, AnswersInPart) or (spent and spent.stopped != "budget"):
        return
    clock.halt = None
    try:
        for _ in range(2):  # the first reply may run out of tokens before its answer
            tip = None if leading_answers(state) else _best_open(state)
            if not tip:
                return
            await state.context.load("attempt")
            spent = spent or _lacks(state, state.growth.ask(Expansion([tip])))
            affordable = (ask for ask in _ever_cheaper(state, tip) if not _lacks(state, ask))
            ask = next(affordable, None)
            if not ask:
                return
            nodes = await Run(state).attempt(ask.about, max_tokens=ask.prompt.max_tokens)
            if not any(node.fate == "open" for node in nodes):
                return
    finally:
        if not clock.halt or clock.halt.stopped == "budget":  # a graver reason stands
            clock.halt = spent or clock.halt


def _best_open(state: RunState) -> Node | None:
    own = [state.tree.root, *state.tree.nodes[state.first_node :]]
    tips = [node for node in own if node.alive and node.answer is None and node not in state.builder.extended]
    trusted = [tip if tip.score or tip.attempt or not tip.parent else tip.parent for tip in tips]
    return max(trusted, key=lambda node: (node.depth, node.value), default=None)


def _ever_cheaper(state: RunState, tip: Node) -> Iterator[Ask]:
    """Asks that finish a path: with ever less room for the reply, then from ever further back."""
    for node in reversed(tip.lineage):
        ask = state.growth.ask(Expansion([node]))
        yield ask
        limit = (ask.prompt.max_tokens or 0) * 7 // 8
        while limit >= SHORTEST_FINISH:
            yield ask._replace(prompt=ask.prompt._replace(max_tokens=limit))
            limit = limit * 7 // 8


def _lacks(state: RunState, ask: Ask) -> Halt | None:
    return state.gateway.ledger.halt(state.plan.sampler.worst(ask))
