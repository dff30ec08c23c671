"""One search from start to end, in a session. It can be interrupted."""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

from thinktree.checks.schema import SchemaCheck
from thinktree.checks.shape import Shape
from thinktree.config import effects, registry
from thinktree.config.arguments import Arguments
from thinktree.config.resolution import resolve
from thinktree.config.resuming import Resumed, read_setup, without_secrets, write_setup
from thinktree.config.session import Session
from thinktree.config.stores import StoreArgument, existing
from thinktree.config.task_files import blame
from thinktree.core.abilities import Finding
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import as_problem
from thinktree.core.tree import Node, Tree
from thinktree.runner.result import Result
from thinktree.runtime import tracing
from thinktree.runtime.clock import Halt
from thinktree.runtime.confidence import confidence
from thinktree.runtime.ending import conclude, drive
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.journal import Journal
from thinktree.runtime.run import Search
from thinktree.runtime.state import RunState

LONGEST_PROBLEM = 2_000_000  # characters
ESCALATE_BELOW = 0.75
ESCALATED = "escalated to"  # how the author of a second model's node begins

Progress = Callable[[Result], object]


class Job:
    """Making one checks all its input; nothing is called or stored until `run`."""

    def __init__(
        self,
        problem: str,
        arguments: Arguments,
        session: Session,
        on_progress: Progress | None = None,
        resumed: Resumed | None = None,
        run: str | None = None,
    ) -> None:
        """`run` is the id to store it under, in place of any run of that id."""
        self.problem, self.arguments, self.session, self._on_progress = (
            _checked(problem),
            arguments,
            session,
            on_progress,
        )
        self.plan = resolve(arguments, session)
        self.search = self.plan.search
        self.settings = without_secrets(self.plan.settings, self.plan)
        self._about = {"method": registry.summary(type(self.search)), "judge": registry.summary(type(self.plan.judge))}
        self._about |= {"direction": "maximize" if arguments.sign > 0 else "minimize"} if arguments.sign else {}
        self.tree = Tree()
        root = self.tree.add(None, self.problem)
        try:
            root.state = self.plan.task.start(self.problem)
            root.shown = self.plan.task.show(root.state)
        except Exception as error:
            raise self._explained(error) from error.__cause__
        self._journal = Journal(None, resumed.run, resumed.expected) if resumed else Journal(None, named=run)
        scope = f"{self.plan.seed} {self.problem}"
        self.gateway = Gateway(arguments.settings.budget, self._journal, self.tree, scope, session.outer)
        self.gateway.on_change = self._report
        self._leader: Node | None = None
        self._events_seen = 0
        self._ended_with_first_model = False  # of a stored run, whose replay then asks no second one
        self._reports: asyncio.Future[None] | None = None  # of an async `on_progress`, which are awaited in turn

    @classmethod
    def alone(
        cls, problem: str, options: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None
    ) -> Self:
        """With a session of its own."""
        job = cls(problem, Arguments.of(options), Session(store), on_progress)
        effects.refuse_unused(job.plan)
        return job

    @classmethod
    def resuming(cls, run: str, options: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None) -> Self:
        """A stored run again, with a session of its own."""
        with existing(store) as opened:
            record = opened.record(run)
            resumed = read_setup(opened.setup(record["run"]), record, options)
        session = Session(store, None, resumed.identities, resumed.sizes)
        job = cls(resumed.problem, resumed.arguments, session, on_progress, resumed)
        effects.refuse_unused(job.plan, among=resumed.changed)
        escalated = any(node.get("author", "").startswith(ESCALATED) for node in record["tree"]["nodes"])
        same_rule = not resumed.changed - {"base_url", "escalate_base_url", "judge_base_url"}
        job._ended_with_first_model = record["stopped"] == "finished" and same_rule and not escalated
        return job

    @property
    def saved(self) -> bool:
        """Whether the store holds all of this run."""
        return self._journal.store is not None

    def interrupt(self) -> None:
        """Stop with the best answer so far. Call it on the job's event loop."""
        self.gateway.clock.stop(Halt("interrupted", "it was interrupted"))

    async def run(self) -> Result:
        """Search. A failure is raised, with what there is so far saved and attached as its `result`."""
        journal, clock = self._journal, self.gateway.clock
        self.state = RunState(self.plan, self.tree, self.gateway)
        journal.store = self.session.store
        try:
            clock.start()
            journal.begin(write_setup(self.problem, self.plan), self._running().to_dict())
            journal.save(self.tree, self._running().to_dict())
            try:
                with tracing.search(self.settings["method"]):
                    first = await self._drive(self.search)
                    ending = self._unless_unsure(await self._escalated(first))
                await (self._reports or asyncio.sleep(0))
            except Exception as error:
                explained = self._explained(error)
                clock.stop(Halt("error", str(explained), explained))
                ending = conclude(self.state)
            except (asyncio.CancelledError, KeyboardInterrupt):
                self.interrupt()
                journal.save(self.tree, self._result(conclude(self.state)).to_dict(), last=True)
                raise
            result = self._result(ending)
            journal.save(self.tree, result.to_dict(), last=True)
        finally:
            plans = [self.plan, *([self.plan.escalation] if self.plan.escalation else [])]
            samplers = [each for plan in plans for each in (*plan.samplers.values(), plan.judge_sampler)]
            self.session.loaded |= {id(each.model): each.model for each in samplers if each.loaded}
        if clock.halt and (failure := clock.halt.error):
            if isinstance(failure, ThinktreeError):
                failure.result = result
            raise failure
        return result

    async def _drive(self, search: Search) -> Finding:
        ending = await drive(search, self.state, judge_lone_answer=bool(self.arguments.settings.min_confidence))
        return self._unless_unsure(ending)

    def _unless_unsure(self, ending: Finding) -> Finding:
        """No answer, in place of an unconfirmed one with less than the confidence that was asked for."""
        least = self.arguments.settings.min_confidence
        if not least or ending.status != "answered" or "before" in ending.figures:
            return ending
        found = self._confidence(ending)
        if found is None or found >= least:
            return ending
        reason = f"The best answer has a confidence of {found:g}, below the {least} asked for."
        return Finding("no_answer", reason, ending.best)

    async def _escalated(self, first: Finding) -> Finding:
        """Where the first model is in doubt, the second searches too: in the same tree, and under the same budget."""
        second, below = self.plan.escalation, self.arguments.settings.escalate_below
        agreement = first.figures.get("agreement")
        doubtful = (
            first.status == "answered"
            and agreement is not None
            and agreement < (ESCALATE_BELOW if below is None else below)
        )
        if not second or self.gateway.clock.halt or self._ended_with_first_model:
            return first
        if not doubtful and first.status != "no_answer":
            return first
        name, self.state = second.sampler.model.name, RunState(second, self.tree, self.gateway)
        found = await self._drive(second.search)
        for node in self.tree.nodes[self.state.first_node :]:
            node.author = ", ".join(filter(None, [f"{ESCALATED} {name}", node.author]))
        if found.answer is None:
            return first._replace(reason=f"{first.reason} Then {name} was asked. {found.reason}")
        why = (
            f"only {agreement:.0%} of the first model's paths agreed" if doubtful else "the first model found no answer"
        )
        reason = f"{name} was asked, since {why}. {found.reason}"
        return found._replace(reason=reason, figures={**found.figures, "escalated": True})

    def _confidence(self, ending: Finding) -> float | None:
        shapes = [getattr(self.plan.task, "shape", None), *self.plan.checkers]
        schema = next(filter(None, (getattr(each, "schema", None) for each in shapes)), None)
        only_shape = {type(each) for each in self.plan.checkers} == {SchemaCheck}
        return confidence(ending, self.tree, self.settings, schema=schema, only_shape=only_shape)

    def _report(self) -> None:
        if self._journal.store or self._on_progress:
            result = self._running()
            self._journal.save(self.tree, result.to_dict())
            if self._on_progress and inspect.isawaitable(report := self._on_progress(result)):
                self._reports = asyncio.ensure_future(_after(self._reports, report))

    def _running(self) -> Result:
        events, self._events_seen = self.tree.events[self._events_seen :], len(self.tree.events)
        touched = [node for event in events if (node := self.tree.nodes[event.node]).alive]
        if self.plan.task.whole_answers:
            self._leader = max(
                [*touched, *filter(None, [self._leader])], key=lambda n: (bool(n.check), n.value), default=None
            )
        else:
            self._leader = max(touched, key=lambda n: (bool(n.score), n.depth, n.value), default=self._leader)
        return dataclasses.replace(
            self._result(Finding("no_answer", "It has not ended.", self._leader)), stopped="running"
        )

    def _result(self, ending: Finding) -> Result:
        gateway, halt = self.gateway, self.gateway.clock.halt
        usage, paid = copy.copy(gateway.usage), copy.copy(gateway.paid)
        usage.seconds = paid.seconds = round(gateway.clock.elapsed, 3)
        return Result(
            run=self._journal.run,
            status=ending.status,
            stopped=halt.stopped if halt else "finished",
            answer=ending.answer,
            reason=ending.reason,
            usage=usage,
            paid=paid,
            lost_requests=gateway.lost_requests,
            settings=self.settings,
            tree=self.tree,
            best=ending.best,
            about=self._about,
            figures={**ending.figures, "confidence": self._confidence(ending)},
            read=shape.value if isinstance(shape := getattr(self.plan.task, "shape", None), Shape) else str,
        )

    def _explained(self, error: Exception) -> Exception:
        """A fault in the user's task file is bad input, with its line."""
        path = self.arguments.files().get("task")
        return error if isinstance(error, ThinktreeError) or not path else blame(path, error) or error


async def _after(earlier: Awaitable[None] | None, report: Awaitable[object]) -> None:
    await (earlier or asyncio.sleep(0))
    await report


def _checked(problem: str) -> str:
    if not isinstance(problem, str):
        raise InputError(f"The problem must be text, not {type(problem).__name__}.")
    if not problem.strip():
        raise InputError('The problem is empty. Give it as text, as in: thinktree solve "What is 17 * 23?"')
    if len(problem) > LONGEST_PROBLEM:
        raise InputError(
            f"The problem has {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}. Shorten it."
        )
    return as_problem(problem)
