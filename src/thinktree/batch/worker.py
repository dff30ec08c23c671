"""Solves one problem of a batch at a time, here or on a node of a Ray cluster."""

import contextlib
import copy
import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.config import tuning
from thinktree.config.assembly import Assembly, assemble
from thinktree.config.recipe import Recipe
from thinktree.config.session import Session
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.records import Record
from thinktree.core.text import clip
from thinktree.core.tree import Tree
from thinktree.core.usage import Budget, Usage
from thinktree.runner import transfer
from thinktree.runner.job import Job
from thinktree.runner.result import Result
from thinktree.runner.scheduler import PARALLEL, PARALLEL_LOCAL
from thinktree.runtime.budget import CapReached, OuterBudget, Remote
from thinktree.runtime.store import Store


class Work(NamedTuple):
    problem: str
    run: str | None = None


class Done(NamedTuple):
    result: Result
    error: Exception | None = None
    packed: Record | None = None  # its run, from a worker that cannot reach the store


def checked(options: Mapping[str, Any], total: Budget | None, parallel: int | None) -> tuple[Assembly, Budget, int]:
    """Refuse bad options before any problem is begun. Returns the total and the problems at a time, as in force."""
    total = total or Budget()
    if not isinstance(total, Budget) or total.seconds is not None:
        raise InputError("total must be a thinktree.Budget of tokens, usd or requests, as in Budget(usd=5).")
    if not (parallel is None or (isinstance(parallel, int) and 1 <= parallel <= 1000)):
        raise InputError(f"--parallel must be a whole number from 1 to 1,000, not {parallel!r:.40}.")
    assembly = assemble(Recipe.of(options), Session())
    tuning.refuse(assembly.unused, assembly.parts)
    models = assembly.models.values()
    if total.usd is not None and (unpriced := [model.name for model in models if not model.price]):
        raise InputError(
            f"--total-usd needs the price of {unpriced[0]}, which is unknown. "
            "Give --price IN,OUT in dollars per million tokens, or set --total-tokens."
        )
    local = any("local" in model.capabilities for model in models)
    return assembly, total, parallel or (PARALLEL_LOCAL if local else PARALLEL)


class Worker:
    def __init__(
        self,
        name: str,
        options: Mapping[str, Any],
        ledger: Remote,
        store: Store | bool,
        identities: Mapping[str, str] = {},
        loop_ends: bool = True,
    ) -> None:
        """With `store=True`, runs are kept apart and sent back."""
        self._recipe, self._store, self._loop_ends = Recipe.of(options), store, loop_ends
        self._session = Session(False if store is True else store, OuterBudget(ledger, name), identities)

    async def do(self, work: Work) -> Done:
        if self._store is not True:
            return await self._solve(work, self._session)
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Store(Path(folder, "store.db"))) as store:
            (session := copy.copy(self._session)).store = store
            done = await self._solve(work, session)
            return done._replace(packed=transfer.pack(store, done.result.run) if done.result.run else None)

    async def close(self) -> None:
        await self._session.close(loop_ends=self._loop_ends)

    async def _solve(self, work: Work, session: Session) -> Done:
        try:
            return Done(await Job(work.problem, self._recipe, session, run=work.run).run())
        except Exception as error:  # one problem must not end the batch, whoever's fault it is
            text = str(error) if isinstance(error, ThinktreeError) else f"{type(error).__name__}: {error}"
            result = getattr(error, "result", None) or unsolved(work.problem, "error", clip(text, 600))
            return Done(
                dataclasses.replace(result, stopped="budget") if isinstance(error, CapReached) else result, error
            )


def unsolved(problem: Any, stopped: Any, reason: str) -> Result:
    """The result of a problem that was never searched."""
    (tree := Tree()).add(None, str(problem))
    usage: dict[str, Any] = {"usage": Usage(), "paid": Usage(), "lost_requests": 0}
    return Result(
        run="",
        status="no_answer",
        stopped=stopped,
        answer=None,
        reason=reason,
        settings={},
        tree=tree,
        best=None,
        **usage,
    )
