"""Takes a run from its first state to its answer, and says why it ended as it did."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from thinktree.core.abilities import AnswersInPart, Finding
from thinktree.core.text import clip, count
from thinktree.core.tree import Node
from thinktree.runtime.clock import Halt
from thinktree.runtime.confidence import paths
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Halted, Run, Search
from thinktree.runtime.sampler import Ask
from thinktree.runtime.state import RunState
from thinktree.runtime.verifier import is_crash

SHORTEST_FINISH = 32  # tokens: a reply with less room is not worth its prompt


async def drive(search: Search, state: RunState, judge_lone_answer: bool = False) -> Finding:
    if state.experiments:
        return await _experiment(search, state)
    chosen = None
    with contextlib.suppress(Halted):
        await state.prepare()
        chosen = await search.search(Run(state))
    if not chosen:
        with contextlib.suppress(Halted):
            await _finish(state)
        await _judge_answers(state, even_one=judge_lone_answer)
    return conclude(state, chosen)


async def _experiment(search: Search, state: RunState) -> Finding:
    def needed() -> float:
        return state.experiments.seconds_to_confirm(state.builder.finished) if state.experiments else 0.0

    try:
        await state.prepare()
        with state.gateway.clock.holding_back(needed), contextlib.suppress(Halted):
            if not state.found:
                await search.search(Run(state))
        if state.experiments and not state.found:
            await state.experiments.confirm(state.builder.finished, state.world.observe_one)
    finally:
        if state.experiments:
            state.experiments.close()
    return conclude(state)


def conclude(state: RunState, chosen: Node | None = None) -> Finding:
    """The ending as things stand, with no further call."""
    state.builder.recount(state.tree.nodes[: state.first_node])
    ending, halt = _ending(state, chosen), state.gateway.clock.halt
    for node in state.tree:
        if node.fate == "open" and node.refuted:
            Run(state).prune(node, clip(node.check.feedback, 200) if node.check else "")
        elif node.fate == "open" and not node.why:
            node.why = "the search ended before it came to this"
    best, ended = ending.best, paths(state.tree.nodes[state.first_node :])
    has_answer = ending.answer is not None and not state.experiments
    if has_answer and best and best.answer is not None and not best.prose and len(ended) > 1:
        agreement = _backing(best, ended) / len(ended)
        ending = ending._replace(figures={**ending.figures, "agreement": agreement})
    if halt:
        rest = "No answer." if halt.error and ending.answer is None else ending.reason  # the error is the only cause
        return ending._replace(reason=f"Stopped: {halt.reason.rstrip('.')}. {rest}")
    return ending


def _backing(best: Node, ended: list[Node]) -> int:
    return sum(node.answer is not None and node.vote == best.vote for node in ended)


def _ending(state: RunState, chosen: Node | None) -> Finding:
    if state.experiments:
        return state.found or state.experiments.finding(state.builder.finished)
    answers = _answers(state)
    best = chosen or (_best_answer(state, answers) if answers else None)
    if best and best.solved:
        return Finding("solved", "The answer passes the check.", best, best.answer)
    if best and best.answer is not None and not best.refuted:
        figures = {} if best.metric is None else {"after": best.metric}
        return Finding("answered", _why_best(state, best, len(answers)), best, best.answer, figures)
    if isinstance(state.task, AnswersInPart):
        deepest = max(
            (node for node in state.tree if node.alive), key=lambda n: (n.depth, n.value), default=state.tree.root
        )
        if deepest.parent and (partial := state.task.partial_answer(deepest.state)) is not None:
            return Finding("answered", "No path was completed; this is the deepest state reached.", deepest, partial)
    refuted = [node for node in state.builder.finished if node.refuted and node.fate != "merged"]
    return Finding("no_answer", _why_none(state, refuted), best or max(refuted, key=lambda n: n.value, default=None))


def _answers(state: RunState) -> list[Node]:
    """The answers that the rules like best."""
    answers = [node for node in state.builder.finished if node.fate == "answer"]

    def standing(node: Node) -> tuple[bool, float]:
        return node.solved, node.check.value if node.check else 0.0

    top = max(map(standing, answers), default=None)
    return [node for node in answers if standing(node) == top]


def _best_answer(state: RunState, answers: list[Node]) -> Node:
    votes, wordings = (
        Counter(node.vote for node in state.builder.finished),
        Counter(node.answer for node in state.builder.finished),
    )

    def rank(node: Node) -> tuple[float, int, int]:
        return node.score.value if node.score else _inherited(node), votes[node.vote], wordings[node.answer]

    return max(answers, key=rank)


def _inherited(node: Node) -> float:
    """An unjudged answer stands just behind the last judged step on its path."""
    return next((above.score.value - 1e-9 for above in node.lineage[::-1] if above.score), 0.0)


async def _judge_answers(state: RunState, even_one: bool) -> None:
    answers = _answers(state)
    if answers and (state.task.judge_solved or not answers[0].check) and (len(state.builder.finished) > 1 or even_one):
        await state.score([node for node in answers if not (node.score and state.plan.judge.absolute)])


async def _finish(state: RunState) -> None:
    """With no answer in hand, let the model write one from the best open path, out of what was held back."""
    clock = state.gateway.clock
    spent = clock.halt
    if not state.gateway.asked or isinstance(state.task, AnswersInPart) or (spent and spent.stopped != "budget"):
        return
    clock.halt = None
    try:
        for _ in range(2):  # the first reply may run out of tokens before its answer
            if _answers(state) or not (tip := _best_open(state)):
                return
            await state.context.load("attempt")
            spent = spent or _lacks(state, state.growth.ask(Expansion([tip])))
            if not (ask := next((ask for ask in _ever_cheaper(state, tip) if not _lacks(state, ask)), None)):
                return
            if not any(n.fate == "open" for n in await Run(state).attempt(ask.about, max_tokens=ask.prompt.max_tokens)):
                return
    finally:
        clock.halt = clock.halt if clock.halt and clock.halt.stopped != "budget" else spent or clock.halt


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
        while (limit := (ask.prompt.max_tokens or 0) * 7 // 8) >= SHORTEST_FINISH:
            yield (ask := ask._replace(prompt=ask.prompt._replace(max_tokens=limit)))


def _lacks(state: RunState, ask: Ask) -> Halt | None:
    return state.gateway.ledger.halt(state.plan.sampler.worst(ask))


def _why_best(state: RunState, best: Node, rivals: int) -> str:
    if best.metric is not None:
        scored = count(sum(node.fate == "answer" for node in state.builder.finished), "answer")
        return f"Its score, {best.metric:.6g}, is the {'highest' if state.plan.sign > 0 else 'lowest'} of {scored}."
    if best.check:
        feedback = f" ({clip(best.check.feedback, 200)})" if best.check.feedback else ""
        return f"The check scores this answer highest, at {best.check.value:.2f}, but does not confirm it{feedback}."
    earlier, own = paths(state.tree.nodes[: state.first_node]), paths(state.tree.nodes[state.first_node :])
    if earlier and not best.prose:
        first, second = _backing(best, earlier), _backing(best, own)
        best.why = (
            f"{first + second} of {len(earlier) + len(own)} paths give this answer: "
            f"{second} of its {len(own)}, and {first} of the first model's {len(earlier)}."
        )
        return best.why
    invalid = sum(node.answer is None for node in own)
    unanswered = f" {count(invalid, 'more path')} gave no valid answer." if invalid else ""
    return _why_it_leads(state, best, rivals) + unanswered


def _why_it_leads(state: RunState, best: Node, rivals: int) -> str:
    if best.why and best.fate == "answer":  # the search said why it chose this one
        return best.why
    agreeing, total = (
        [node.vote for node in state.builder.finished].count(best.vote),
        len(state.builder.finished),
    )
    agreeing = 1 if best.prose else agreeing
    if best.score and rivals > 1 and (state.plan.judge.absolute or agreeing == 1):
        return f"The judge ranks it first of {rivals} answers."
    if agreeing > 1:
        return f"{agreeing} of {total} finished paths give this answer" + (
            f", so {state.settled}." if state.settled else "."
        )
    return (
        "It is the only answer found, and no rule can confirm it."
        if rivals == 1
        else f"It is one of {rivals} unjudged answers."
    )


def _why_none(state: RunState, refuted: list[Node]) -> str:
    nodes, plan, hopeless = state.tree.nodes[1:], state.plan, Run(state).proven_hopeless

    def ruled_out(node: Node) -> bool:
        return node in state.builder.extended or node.fate == "merged" or node.refuted or hopeless(node)

    if not nodes:
        return "No answer: the search did not get as far as a first thought."
    if len(said := {node.check.feedback for node in refuted if node.check}) == 1 and is_crash(crash := said.pop()):
        fault = clip(crash.rpartition("\n")[2], 200)
        return f"No answer: the check crashed alike on every answer, so the check itself may be at fault: {fault}"
    if (
        all(each.exhaustive for each in plan.proposers.values())
        and not any(node.attempt for node in nodes)
        and all(map(ruled_out, state.tree))
    ):
        return "The problem is unsolvable: every legal path was ruled out."
    if refuted:
        closest = max(refuted, key=lambda node: node.value).check
        feedback = f" The closest: {clip(closest.feedback, 200)}" if closest and closest.feedback else ""
        return f"No answer passes the check ({len(refuted)} tried).{feedback}"
    if all(node.fate == "illegal" for node in nodes):
        ((commonest, _),) = Counter(node.why for node in nodes).most_common(1)
        return f"No answer: all {len(nodes)} proposals were illegal (most often: {clip(commonest, 200)})."
    return "No answer: every path was pruned, had no legal next step, or was left unfinished."
