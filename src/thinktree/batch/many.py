"""`solve_many`, and its async twin."""

import asyncio
import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from typing_extensions import TypeForm

from thinktree.batch.streak import Streak
from thinktree.batch.worker import Work, Worker, checked, unsolved
from thinktree.config.session import Session
from thinktree.config.stores import StoreArgument
from thinktree.core.errors import InputError
from thinktree.core.usage import Budget
from thinktree.runner.result import Result, T
from thinktree.runner.scheduler import schedule, shared
from thinktree.runtime.blocking import block
from thinktree.runtime.budget import CapReached, Ledger

_HOPELESS = "Problem after problem got no answer, so the rest were not begun. The same call goes on with them."


def solve_many(
    problems: Iterable[str],
    *,
    output_type: TypeForm[T] | None = None,
    total: Budget | None = None,
    parallel: int | None = None,
    store: StoreArgument = None,
    on_result: Callable[[Result[T]], object] | None = None,
    **options: Any,
) -> list[Result[T]]:
    """A result for each problem, in order. Other options are those of `solve`, and `total` caps what all may buy.

    A problem that fails has `stopped` as 'error', and the rest go on. Equal problems are solved once. Ctrl-C returns
    what there is. The seed is 0 unless you set it, so the same call again buys only what the store lacks.
    If problem after problem gets no answer, the rest are not begun, and have `stopped` as 'error'.
    """
    many = _Many(problems, options | {"output_type": output_type}, total, parallel, store, on_result)
    with contextlib.suppress(KeyboardInterrupt):
        block(many.run(loop_ends=True))
    return many.results()


async def asolve_many(
    problems: Iterable[str],
    *,
    output_type: TypeForm[T] | None = None,
    total: Budget | None = None,
    parallel: int | None = None,
    store: StoreArgument = None,
    on_result: Callable[[Result[T]], object] | None = None,
    **options: Any,
) -> list[Result[T]]:
    """`solve_many`, on the running event loop."""
    many = _Many(problems, options | {"output_type": output_type}, total, parallel, store, on_result)
    await many.run(loop_ends=False)
    return many.results()


class _Many:
    def __init__(
        self,
        problems: Iterable[str],
        options: dict[str, Any],
        total: Budget | None,
        parallel: int | None,
        store: StoreArgument,
        on_result: Any,
    ) -> None:
        if isinstance(problems, str):
            raise InputError("solve_many takes a list of problems. For one, use solve.")
        self._problems, self._options, self._on_result = list(problems), {"seed": 0} | options, on_result
        _, self._total, self._parallel = checked(self._options, total, parallel)
        self._session, self._found, self._capped = Session(store), dict[str, Result](), False
        self._streak, self._gave_up = Streak(self._parallel), False

    async def run(self, loop_ends: bool) -> None:
        ledger, store = shared(Ledger(self._total), on_ray=False), self._session.store or False
        make = functools.partial(Worker, options=self._options, ledger=ledger, store=store, loop_ends=loop_ends)
        try:
            async with (
                schedule(make, self._parallel) as each,
                contextlib.aclosing(each(self._todo())) as finished,
            ):
                async for work, done in finished:
                    self._found[repr(work.problem)] = done.result
                    self._capped |= isinstance(done.error, CapReached)
                    if not done.error:
                        self._streak.add(done.result.status != "no_answer", done.result.paid.requests > 0)
                    if self._on_result and inspect.isawaitable(told := self._on_result(done.result)):
                        await told
        finally:
            await asyncio.shield(self._session.close())

    def _todo(self) -> Iterator[Work]:
        for problem in {repr(problem): problem for problem in self._problems}.values():
            if self._capped:
                return
            if self._streak.hopeless:
                self._gave_up = True
                logging.getLogger("thinktree").warning(_HOPELESS)
                return
            yield Work(problem)

    def results(self) -> list[Result]:
        why = ("interrupted", "It was interrupted.")
        if self._capped:
            why = ("budget", "The cap on the total was reached first.")
        elif self._gave_up:
            why = ("error", _HOPELESS)
        return [self._found.get(repr(problem)) or unsolved(problem, *why) for problem in self._problems]
