"""One search from start to end, in a session. It can be interrupted."""

import asyncio
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

from thinktree.api import registry, tuning
from thinktree.api.assembly import assemble
from thinktree.api.recipe import Recipe
from thinktree.api.result import Result
from thinktree.api.resuming import Resumed, read_setup, without_secrets, write_setup
from thinktree.api.session import Session
from thinktree.api.stores import StoreArgument, existing
from thinktree.api.task_files import blame
from thinktree.core.abilities import Finding
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import as_problem
from thinktree.core.tree import Node, Tree
from thinktree.runtime.clock import Halt
from thinktree.runtime.ending import conclude, drive
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.journal import Journal
from thinktree.runtime.state import RunState

LONGEST_PROBLEM = 2_000_000  # characters

Progress = Callable[[Result], None]


class Job:
    """Making one checks all its input; nothing is called or stored until `run`."""

    def __init__(
        self,
        problem: str,
        recipe: Recipe,
        session: Session,
        on_progress: Progress | None = None,
        resumed: Resumed | None = None,
    ) -> None:
        self.problem, self.recipe, self.session, self._on_progress = _checked(problem), recipe, session, on_progress
        self.assembly = assembly = assemble(recipe, session)
        self.search, self.plan = assembly.search, assembly.plan
        self.settings = without_secrets(assembly.options, self.plan)
        self._about = {"method": registry.summary(type(self.search)), "judge": registry.summary(type(self.plan.judge))}
        self.tree = Tree()
        root = self.tree.add(None, self.problem)
        try:
            root.state = self.plan.task.start(self.problem)
            root.shown = self.plan.task.show(root.state)
        except Exception as error:
            raise self._explained(error) from error.__cause__
        self._journal = Journal(None, resumed.run, resumed.expected) if resumed else Journal(None)
        scope = f"{self.plan.seed} {self.problem}"
        self.gateway = Gateway(recipe.settings.budget, self._journal, self.tree, scope, session.outer)
        self.gateway.on_change = self._report
        self._leader: Node | None = None
        self._events_seen = 0

    @classmethod
    def alone(
        cls, problem: str, options: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None
    ) -> Self:
        """With a session of its own."""
        job = cls(problem, Recipe.of(options), Session(store), on_progress)
        tuning.refuse(job.assembly.unused, job.assembly.parts)
        return job

    @classmethod
    def resuming(cls, run: str, options: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None) -> Self:
        """A stored run again, with a session of its own."""
        with existing(store) as opened:
            record = opened.record(run)
            resumed = read_setup(opened.setup(record["run"]), record, options)
        job = cls(resumed.problem, resumed.recipe, Session(store, None, resumed.identities), on_progress, resumed)
        tuning.refuse(job.assembly.unused & resumed.changed, job.assembly.parts)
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
        self.state = state = RunState(self.plan, self.tree, self.gateway)
        journal.store = self.session.store
        try:
            clock.start()
            journal.begin(write_setup(self.problem, self.recipe, self.assembly), self._running().to_dict())
            journal.save(self.tree, self._running().to_dict())
            try:
                ending = await drive(self.search, state, self.recipe.settings.min_confidence or 0)
            except Exception as error:
                explained = self._explained(error)
                clock.stop(Halt("error", str(explained), explained))
                ending = conclude(state)
            except (asyncio.CancelledError, KeyboardInterrupt):
                self.interrupt()
                journal.save(self.tree, self._result(conclude(state)).to_dict(), last=True)
                raise
            result = self._result(ending)
            journal.save(self.tree, result.to_dict(), last=True)
        finally:
            samplers = (*self.plan.samplers.values(), self.plan.judge_sampler)
            self.session.loaded |= {id(each.model): each.model for each in samplers if each.loaded}
        if clock.halt and (failure := clock.halt.error):
            if isinstance(failure, ThinktreeError):
                failure.result = result
            raise failure
        return result

    def _report(self) -> None:
        if self._journal.store or self._on_progress:
            result = self._running()
            self._journal.save(self.tree, result.to_dict())
            if self._on_progress:
                self._on_progress(result)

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
            figures=dict(ending.figures),
        )

    def _explained(self, error: Exception) -> Exception:
        """A fault in the user's task file is bad input, with its line."""
        path = self.recipe.files().get("task")
        return error if isinstance(error, ThinktreeError) or not path else blame(path, error) or error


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
