"""One run, as its search, proposer and judge see it."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from thinktree.core.task import Prompt, Task, as_prompt
from thinktree.core.tree import EventKind, Fate, Node, Score, Tree
from thinktree.runtime.budget import FREE, Cost
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.growth import EMPTY, Growth
from thinktree.runtime.parts import Judge, Proposer
from thinktree.runtime.sampler import Ask, Completion, Sampler
from thinktree.runtime.verifier import Checker

RESAMPLES = 2  # further tries after illegal, empty or unreadable replies
ANSWER_TOKENS = 768  # of a whole reply, where its prompt sets no limit


class Halted(Exception):
    """Ends a search from inside `expand`, `attempt` or `judge`. The run's clock knows why."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The parts and settings of a run."""

    task: Task
    proposer: Proposer
    judge: Judge
    sampler: Sampler
    judge_sampler: Sampler
    seed: int
    checkers: Sequence[Checker] = ()
    depth: int | None = None
    step_tokens: int | None = None
    answer_tokens: int | None = None


class Run:
    def __init__(self, plan: Plan, tree: Tree, gateway: Gateway, on_change: Callable[[], None]) -> None:
        self.plan, self.tree, self.gateway = plan, tree, gateway
        self.task, self.root = plan.task, tree.root
        self.random = random.Random(f"{plan.seed} {self.root.problem}")
        self.settled = ""  # why a judge holds that more search would not change the answer
        self.spread: Sequence[float] = ()  # all the temperatures of a search that judges in instalments
        self.extended: set[Node] = set()
        self._on_change = on_change
        self._growth = Growth(self.task, tree, plan.checkers, gateway.clock)
        self._finishing_cost: Cost | None = None

    async def prepare(self) -> None:
        async def ask(prompt: Prompt, n: int) -> list[str]:
            (replies,) = await self.ask("prepare", [self.attempt_ask(self.root, prompt)._replace(n=n)])
            self.root.calls += dict.fromkeys(reply.call for reply in replies)
            return [reply.text for reply in replies]

        self.task = await self.task.prepare(self.root.problem, ask)
        self._growth = Growth(self.task, self.tree, self.plan.checkers, self.gateway.clock)

    @property
    def done(self) -> bool:
        """A rule has confirmed an answer, or a judge has called it settled."""
        return self._growth.solved or bool(self.settled)

    @property
    def finished(self) -> Sequence[Node]:
        """Every node with an answer, repeats included."""
        return self._growth.finished

    @property
    def depth(self) -> int:
        return self.plan.depth or self.task.max_depth

    def can_extend(self, node: Node) -> bool:
        return node.depth < self.depth and (node.answer is None or (self.task.whole_answers and not node.solved))

    def proven_hopeless(self, node: Node) -> bool:
        return self.plan.judge.infallible and node.score is not None and node.score.hopeless

    async def expand(self, nodes: Sequence[Node], n: int) -> list[Node]:
        """Up to n new children of each node that can have any, less those that a rule has already ruled out."""
        nodes = [node for node in nodes if self.can_extend(node)]
        if self.task.whole_answers:
            return [child for child in await self.attempt(nodes, n, distinct=True) if child.alive]
        proposer, new = self.plan.proposer, list[Node]()
        wanted = [(node, n) for node in nodes]
        for _ in range(1 + RESAMPLES):
            proposals, again = await proposer.propose(self, wanted) if wanted else [], []
            for (node, want), thoughts in zip(wanted, proposals, strict=True):
                self._open(node, bool(thoughts))
                children: list[Node] = []
                fresh = 0
                for thought in thoughts:
                    if fresh < want or proposer.exhaustive:
                        children.append(self._growth.add_thought(node, thought))
                        fresh += children[-1].alive
                new += children
                illegal = sum(child.fate == "illegal" for child in children)
                if illegal and not proposer.exhaustive and (illegal == len(children) or not proposer.listing):
                    again.append((node, want if proposer.listing else illegal))
            wanted = again
        await self._growth.check(new)
        await self._end_wave()
        return [child for child in new if child.alive]

    async def attempt(
        self,
        nodes: Sequence[Node],
        n: int = 1,
        *,
        prompt: Prompt | str | None = None,
        max_tokens: int | None = None,
        temperatures: Sequence[float | None] = (None,),
        guarded: bool = False,
        rollout: bool = False,
        distinct: bool = False,
    ) -> list[Node]:
        """Whole replies, n at each temperature: each completes an open node, or revises a finished one.

        Returns them all, whatever their fate. With `distinct`, a node that gets nothing new is asked again.
        A `rollout` only values its node, so it leaves enough of the budget to finish a path.
        """
        new: list[Node] = []
        asks = [self.attempt_ask(node, prompt, max_tokens) for node in nodes]
        asks = [ask._replace(n=n, temperature=heat) for ask in asks for heat in temperatures]
        for _ in range(1 + RESAMPLES):
            again = []
            for ask, replies in zip(asks, await self.ask("attempt", asks, final=not rollout), strict=True):
                self._open(ask.about[0], bool(replies))
                children = [self._growth.add_attempt(ask.about[0], reply, guarded) for reply in replies]
                new += children
                barren = distinct and not any(child.alive for child in children)
                if missing := len(children) if barren else sum(child.why == EMPTY for child in children):
                    again.append(ask._replace(n=missing))
            asks = again
        await self._growth.check(new)
        await self._end_wave()
        return new

    def _attempt_prompt(self, node: Node) -> Prompt | str:
        if node.answer is None:
            return self.task.attempt_prompt(node)
        feedback = (node.check and node.check.feedback) or (node.score and node.score.feedback)
        return self.task.revise_prompt(self.root, node, feedback or f"it scored {node.value:.2f} out of 1.")

    async def judge(self, nodes: Sequence[Node], temperatures: Sequence[float] | None = None) -> None:
        """Score the nodes that no rule has decided. Judging a node again adds to its judgments."""
        if not self._growth.solved:
            await self.score([node for node in nodes if node.check is None], temperatures)
        await self._end_wave()

    async def score(self, nodes: Sequence[Node], temperatures: Sequence[float] | None = None) -> None:
        """`judge`, for all of the nodes, and keeping what it gets if the run halts."""
        judge = self.plan.judge
        temperatures = temperatures or [self.plan.judge_sampler.temperature] * judge.samples
        for node, score in zip(nodes, await judge.score(self, nodes, temperatures) if nodes else [], strict=True):
            if score and node.score and node.score.samples and score.samples and judge.absolute:
                pooled = Score.of(node.score.samples + score.samples, score.feedback)
                score = pooled._replace(hopeless=pooled.hopeless or (score.hopeless and node.score.hopeless))
            if score:
                node.score = score
                self.tree.log("judge", node)

    def keep_best(self, nodes: Sequence[Node], width: int, by: Callable[[Node], float] | None = None) -> list[Node]:
        """The best nodes, best first; the rest are pruned. Ties go to the one proposed first."""
        rank = by or (lambda node: node.value)
        ranked = sorted(nodes, key=rank, reverse=True)
        for place, node in enumerate(ranked, 1):
            standing = f"{_ordinal(place)} of {len(ranked)}, width {width}"
            if self.proven_hopeless(node):
                self.prune(node, "it cannot lead to an answer")
            elif place <= width:
                self.keep(node, standing)
            else:
                own, cut = rank(node), rank(ranked[width - 1])
                digits = 2 if round(own, 2) != round(cut, 2) else 4
                self.prune(
                    node,
                    f"{standing}; "
                    + (f"a tie at {own:.2f}" if own == cut else f"{own:.{digits}f} against {cut:.{digits}f}"),
                )
        return [node for node in ranked[:width] if node.alive]

    def keep(self, node: Node, why: str = "") -> None:
        self._mark(node, "kept", "keep", why)

    def prune(self, node: Node, why: str) -> None:
        self._mark(node, "pruned", "prune", why)

    def backtrack(self, to: Node) -> None:
        self.tree.log("backtrack", to)

    async def ask(self, role: str, asks: Sequence[Ask], *, final: bool = False) -> list[list[Completion]]:
        """Send a wave to the model (the judge's, for the role 'judge'). Short of replies once the run has halted.

        Only a `final` wave, whose replies are answers, may spend what is held back.
        """
        if not asks:
            return []
        await self.load(role)
        hold = FREE if final or self._growth.answered else self._hold()
        return await self.gateway.ask(self.sampler(role), role, asks, hold)

    def sampler(self, role: str) -> Sampler:
        return self.plan.judge_sampler if role == "judge" else self.plan.sampler

    async def load(self, role: str) -> None:
        """Have the model of a role ready. A search that never needs one never loads it."""
        if not self.sampler(role).loaded:
            await self.gateway.load(self.sampler(role))
            self._on_change()

    def attempt_ask(self, node: Node, prompt: Prompt | str | None = None, max_tokens: int | None = None) -> Ask:
        """The ask for a whole reply. Its output limit is the one given, else the user's, the prompt's or the usual."""
        prompt = as_prompt(prompt or self._attempt_prompt(node))
        users = self.plan.answer_tokens or (self.plan.step_tokens if self.task.whole_answers else None)
        return Ask([node], prompt._replace(max_tokens=max_tokens or users or prompt.max_tokens or ANSWER_TOKENS))

    def _hold(self) -> Cost:
        """Enough to finish an answer, should the search use up the rest."""
        if self._finishing_cost is None:
            needed = not self.task.has("partial_answer")
            self._finishing_cost = self.plan.sampler.worst(self.attempt_ask(self.root)) if needed else FREE
        return self._finishing_cost

    def _open(self, node: Node, served: bool) -> None:
        if served or not self.gateway.clock.halt:
            self.extended.add(node)
            self.tree.log("expand", node)
            if node.fate == "open":
                node.fate = "kept"

    def _mark(self, node: Node, fate: Fate, event: EventKind, why: str) -> None:
        if node.fate != "answer":  # an answer stays in the running, wherever the search goes next
            node.fate, node.why = fate, f"it fails the check; {why}".removesuffix("; ") if node.refuted else why
            self.tree.log(event, node)

    async def _end_wave(self) -> None:
        self._on_change()
        await asyncio.sleep(0)  # a search that needs no model must still hear Ctrl-C
        self.gateway.clock.left()
        if self.gateway.clock.halt:
            raise Halted


def _ordinal(n: int) -> str:
    return f"{n}{'th' if n % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"
