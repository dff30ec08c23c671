"""One search from start to end: it ties a recipe to a store, and can be interrupted."""

import asyncio
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

from thinktree.api import registry
from thinktree.api.recipe import Recipe
from thinktree.api.result import Result
from thinktree.api.resuming import read_setup, without_secrets, write_setup
from thinktree.api.stores import StoreArgument, existing, store_path
from thinktree.core.errors import InputError, StoreError, ThinktreeError
from thinktree.core.model import Model
from thinktree.core.text import as_problem
from thinktree.core.tree import Node, Tree
from thinktree.runtime.clock import Halt
from thinktree.runtime.ending import Ending, conclude, drive
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.journal import Journal
from thinktree.runtime.run import Run
from thinktree.runtime.store import Store

LONGEST_PROBLEM = 2_000_000  # characters

Progress = Callable[[Result], None]


class Job:
    """Making one checks all its input; nothing is called or stored until `run`."""

    def __init__(
        self,
        problem: str,
        recipe: Recipe,
        store: StoreArgument = None,
        on_progress: Progress | None = None,
        resumed: tuple[str, dict[str, str]] | None = None,
    ) -> None:
        self.problem, self.recipe = _checked(problem), recipe
        self._store, self._on_progress = store, on_progress
        run, identities = resumed or (None, {})
        self.search, self.plan, options = recipe.make(identities)
        self.settings = without_secrets(options, self.plan)
        self.tree = Tree()
        root = self.tree.add(None, self.problem)
        try:
            root.state = self.plan.task.start(self.problem)
            root.shown = self.plan.task.show(root.state)
        except Exception as error:
            raise self._explained(error) from error.__cause__
        self._journal = Journal(None, run)
        self.gateway = Gateway(recipe.settings.budget, self._journal, self.tree, f"{self.plan.seed} {self.problem}")
        self._leader: Node | None = None
        self._events_seen = 0

    @classmethod
    def resuming(
        cls, run: str, arguments: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None
    ) -> Self:
        """A stored run again, under its own settings but for those that `arguments` change."""
        with existing(store) as opened:
            run = opened.find(run)
            setup = opened.setup(run)
        recipe, identities = read_setup(run, setup, arguments)
        return cls(setup["problem"], recipe, store, on_progress, resumed=(run, identities))

    @property
    def saved(self) -> bool:
        """Whether the store holds all of this run."""
        return self._journal.store is not None

    def models(self, own: bool) -> list[Model]:
        """Those in use that this job made from their names, or else those that it was given."""
        samplers = {"judge_model": self.plan.judge_sampler} if self.plan.judge_sampler is not self.plan.sampler else {}
        samplers["model"] = self.plan.sampler
        return [each.model for name, each in samplers.items() if each.loaded and (name in self.recipe.objects) != own]

    def interrupt(self) -> None:
        """Stop with the best answer so far. Call it on the job's event loop."""
        self.gateway.clock.stop(Halt("interrupted", "it was interrupted"))

    async def run(self) -> Result:
        """Search. A failure is raised, with what there is so far saved and attached as its `result`."""
        journal, clock = self._journal, self.gateway.clock
        run = Run(self.plan, self.tree, self.gateway, self._report)
        opened = self._open_store()
        try:
            clock.start()
            journal.begin(write_setup(self.problem, self.recipe, self.plan), self._running().to_dict())
            journal.save(self.tree, self._running().to_dict())
            try:
                ending = await drive(self.search, run, self.recipe.settings.min_confidence or 0)
            except Exception as error:
                explained = self._explained(error)
                clock.stop(Halt("error", str(explained), explained))
                ending = conclude(run)
            except (asyncio.CancelledError, KeyboardInterrupt):
                self.interrupt()
                journal.save(self.tree, self._result(conclude(run)).to_dict(), last=True)
                raise
            result = self._result(ending)
            journal.save(self.tree, result.to_dict(), last=True)
        finally:
            if opened:
                opened.close()
            for model in self.models(own=True):
                await model.close()
        if clock.halt and (failure := clock.halt.error):
            if isinstance(failure, ThinktreeError):
                failure.result = result
            raise failure
        return result

    def _open_store(self) -> Store | None:
        """Give the journal its store. Returns one that this job opened, and must close."""
        if isinstance(self._store, Store):
            self._journal.store = self._store
            return None
        try:
            path = store_path(self._store)
            self._journal.store = Store(path) if path else None
        except StoreError as error:
            self._journal.give_up(error)
        return self._journal.store

    def _report(self) -> None:
        if self._journal.store or self._on_progress:
            result = self._running()
            self._journal.save(self.tree, result.to_dict())
            if self._on_progress:
                self._on_progress(result)

    def _running(self) -> Result:
        events, self._events_seen = self.tree.events[self._events_seen :], len(self.tree.events)
        touched = [node for event in events if (node := self.tree.nodes[event.node]).alive]
        self._leader = max(touched, key=lambda n: (bool(n.score), n.depth, n.value), default=self._leader)
        return dataclasses.replace(
            self._result(Ending("no_answer", "It has not ended.", self._leader)), stopped="running"
        )

    def _result(self, ending: Ending) -> Result:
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
        )

    def _explained(self, error: Exception) -> Exception:
        """A fault in the user's task file is bad input, with its line."""
        path = self.recipe.files().get("task")
        return error if isinstance(error, ThinktreeError) or not path else registry.blame(path, error) or error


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
