"""One search from start to end: it ties a recipe to a store, and can be interrupted."""

import asyncio
import copy
import dataclasses
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from thinktree.api import names
from thinktree.api.recipe import Recipe, plain_options
from thinktree.api.result import Result
from thinktree.api.stores import StoreArgument, existing, store_path
from thinktree.core.errors import InputError, StoreError, ThinktreeError
from thinktree.core.records import Record
from thinktree.core.text import well_formed
from thinktree.core.tree import Node, Tree
from thinktree.runtime.clock import Halt
from thinktree.runtime.ending import Ending, conclude, drive
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.journal import Journal
from thinktree.runtime.run import Run
from thinktree.runtime.store import Store

log = logging.getLogger("thinktree")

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
        resumed: Record | None = None,
    ) -> None:
        self.problem, self.recipe = _checked(problem), recipe
        self._store, self._on_progress, self._resumed = store, on_progress, resumed or {}
        self.search, self.plan, options = recipe.make(self._resumed.get("identities", {}))
        self.settings = self._public(options)
        self.tree = Tree()
        root = self.tree.add(None, self.problem)
        try:
            root.state = self.plan.task.start(self.problem)
            root.shown = self.plan.task.show(root.state)
        except Exception as error:
            raise self._explained(error) from error.__cause__
        self._journal = Journal(None, self._resumed.get("run"))
        self.gateway = Gateway(recipe.settings.budget, self._journal, self.tree, f"{self.plan.seed} {self.problem}")
        self._leader: Node | None = None
        self._events_seen = 0

    @classmethod
    def resuming(
        cls, run: str, arguments: Mapping[str, Any], store: StoreArgument, on_progress: Progress | None
    ) -> Self:
        """A stored run again, under its own settings but for those that `arguments` change."""
        with existing(store) as opened:
            setup = opened.setup(run) | {"run": opened.find(run)}
        changes = plain_options({name: value for name, value in arguments.items() if value is not None})
        if missing := [name for name in setup["objects"] if name not in changes]:
            again = ", ".join(f"{name}=..." for name in missing)
            raise InputError(
                f"This run used your own Python objects. Pass them again: thinktree.resume({setup['run']!r}, {again})"
            )
        if setup["headers"] and "header" not in changes:
            log.warning("Headers are never stored. If the server needs them, give --header again.")
        settings = setup["settings"]
        if changes.get("model", settings.get("model")) != settings.get("model"):
            settings = {
                name: value for name, value in settings.items() if name not in ("base_url", "price", "extra_body")
            }
        if {"extra_body", "reasoning_effort", "precision"} & {
            name for name in changes if changes[name] != settings.get(name)
        }:
            setup["identities"] = {}
        job = cls(
            setup["problem"],
            Recipe.of(settings | setup["data"] | changes, Path(setup["folder"])),
            store,
            on_progress,
            setup,
        )
        for path, fingerprint in job.recipe.fingerprints().items():
            if setup["files"].get(path, fingerprint) != fingerprint:
                log.warning(
                    "%s has changed since this run. Stored samples are reused only where the prompts are the same.",
                    path,
                )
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
        run = Run(self.plan, self.tree, self.gateway, self._report)
        opened = self._open_store()
        try:
            clock.start()
            journal.begin(self._setup(), self._running().to_dict())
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
            for name, channel in (("model", self.plan.channel), ("judge_model", self.plan.judge_channel)):
                if channel.loaded and name not in self.recipe.objects:
                    await channel.model.close()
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

    def _setup(self) -> Record:
        """What it takes to resume this run, from any folder. No key or header is among it."""
        recipe, channels = self.recipe, (self.plan.channel, self.plan.judge_channel)
        settings = self._public(recipe.settings.given)
        for name, path in recipe.files().items():
            settings[name] = f"{path}:{settings[name].rpartition(':')[2]}" if ".py:" in settings[name] else str(path)
        for name in ("model", "judge_model"):
            if (source := settings.get(name, "").partition("local:")[2]) and Path(source).is_dir():
                settings[name] = f"local:{Path(source).resolve()}"
        data = {
            name: value
            for name, value in recipe.objects.items()
            if name in ("history", "schema", "check") and not callable(value)
        }
        return {
            "problem": self.problem,
            "settings": settings,
            "data": data,
            "objects": [name for name in recipe.objects if name not in data and name != "api_key"],
            "headers": bool(recipe.settings.header),
            "identities": {channel.model.name: channel.identity for channel in channels},
            "files": recipe.fingerprints(),
            "folder": str(recipe.folder),
        }

    def _public(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Options without headers, and with servers' addresses as in force but free of credentials."""
        public = {name: value for name, value in options.items() if value is not None and name != "header"}
        for name, channel in (("base_url", self.plan.channel), ("judge_base_url", self.plan.judge_channel)):
            from_environment = (
                name == "base_url" and channel.model.name.startswith("openai:") and os.environ.get("OPENAI_BASE_URL")
            )
            if (public.pop(name, None) or from_environment) and hasattr(channel.model, "base_urls"):
                public[name] = list(channel.model.base_urls)
        return public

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
        return error if isinstance(error, ThinktreeError) or not path else names.blame(path, error) or error


def _checked(problem: str) -> str:
    if not isinstance(problem, str):
        raise InputError(f"The problem must be text, not {type(problem).__name__}.")
    if not problem.strip():
        raise InputError('The problem is empty. Give it as text, as in: thinktree solve "What is 17 * 23?"')
    if len(problem) > LONGEST_PROBLEM:
        raise InputError(
            f"The problem has {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}. Shorten it."
        )
    return well_formed(problem.replace("\r\n", "\n").strip("\n").rstrip())
