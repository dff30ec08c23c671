"""Runs many jobs under one total, here or on Ray. The caller gives the work, and takes the results."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from thinktree.config.stores import StoreArgument
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.model import Model
from thinktree.core.records import Record
from thinktree.core.usage import Budget
from thinktree.runner import cluster
from thinktree.runner.pool import Pool, WorkerHandle
from thinktree.runner.worker import Solve, Worker
from thinktree.runtime.blocking import block
from thinktree.runtime.budget import FREE, Cost, Ledger, Remote
from thinktree.runtime.store import Store

PARALLEL, PARALLEL_LOCAL = 16, 4  # items at a time on a worker, with a served model and with an embedded one
CHECKPOINT_SECONDS = 0.5


class Done(NamedTuple):
    item: Any
    result: Any
    runs: dict[str, Record]  # by id, from a worker that cannot reach the store: for `transfer.unpack`


class Checkpoint(NamedTuple):
    """What has been spent, earlier calls included."""

    billed: Cost
    at_worst: Cost  # with the requests in flight. This is what to save, since a kill would leave them unknown
    unanswered: Cost  # the part of that which is only a worst case. It is of this call alone


class Runner:
    """Making one checks its options. Nothing is started until `working`."""

    def __init__(
        self,
        models: Collection[Model],
        total: Budget | None = None,
        parallel: int | None = None,
        ray: str | None = None,
    ) -> None:
        self.total = total or Budget()
        _check_total(self.total, models)
        _check_parallel(parallel)
        self._embedded = any("local" in model.capabilities for model in models)
        self.parallel = parallel or (PARALLEL_LOCAL if self._embedded else PARALLEL)
        self.on_ray = ray is not None
        self._address = ray
        self.stopped = "finished"  # or interrupted, error, or the reason given to `stop`
        self.failure: ThinktreeError | None = None

    def connected(self) -> contextlib.AbstractContextManager[None]:
        """Join the Ray cluster, if there is one. All work is done inside."""
        return cluster.connected(self._address)

    def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Wait for the work. Ctrl-C or a failure ends it, and is noted, so that the caller can keep what there is."""

        async def noting_the_end() -> None:
            try:
                await work()
            except asyncio.CancelledError:
                self.stopped = "interrupted"
            except ThinktreeError as error:
                self.stopped = "error"
                self.failure = error

        block(noting_the_end())

    def stop(self, reason: str) -> None:
        """Begin no more items. Those in flight finish."""
        self.stopped = reason

    @property
    def stopping(self) -> bool:
        return self.stopped != "finished"

    @contextlib.asynccontextmanager
    async def working(
        self,
        solve: Solve,
        store: StoreArgument,
        *,
        identities: Mapping[str, str] = {},
        sizes: Mapping[str, str] = {},
        spent: Cost = FREE,
        on_checkpoint: Callable[[Checkpoint], None] = lambda _: None,
        loop_ends: bool = True,
    ) -> AsyncIterator[None]:
        """Start the workers, each of which calls `solve(item, session)`. `results` is used inside.

        `spent` is what earlier calls took of the total. `on_checkpoint` is called twice a second, and once more at the
        end, however that comes. On Ray, a store that is open here gets its runs through `Done.runs`.
        """
        ledger = self._shared(Ledger(self.total, spent))
        make = functools.partial(Worker, solve=solve, ledger=ledger, identities=identities, sizes=sizes)
        async with _checkpoints(ledger, on_checkpoint), contextlib.AsyncExitStack() as self._cleanup:
            if self.on_ray:
                self._pool = self._ray_pool(make, store, ledger)
            else:
                worker = make("local", store=store)
                self._cleanup.push_async_callback(worker.session.close, loop_ends=loop_ends)
                self._pool = Pool([WorkerHandle("local", worker.do)], self.parallel)
            yield

    async def results(self, items: Iterable[Any]) -> AsyncIterator[Done]:
        """One for each item, in the order that they finish. What is in flight when `working` ends is cancelled."""
        finished = self._pool.map(self._until_stopped(items))
        self._cleanup.push_async_callback(finished.aclose)
        async for item, (result, runs) in finished:
            yield Done(item, result, runs)

    def _until_stopped(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if self.stopping:
                return
            yield item

    def _shared(self, ledger: Ledger) -> Remote:
        async def call(method: str, *arguments: Any) -> Any:
            return getattr(ledger, method)(*arguments)

        return cluster.shared(ledger) if self.on_ray else call

    def _ray_pool(self, make: Callable[..., Worker], store: StoreArgument, ledger: Remote) -> Pool:
        if isinstance(store, Store):
            make = functools.partial(make, sends_runs=True)
        else:
            make = functools.partial(make, store=store)
        pool = cluster.RayPool(make, self.parallel, self._embedded, on_loss=functools.partial(ledger, "abandon"))
        self._cleanup.callback(pool.close)
        return pool


@contextlib.asynccontextmanager
async def _checkpoints(ledger: Remote, on_checkpoint: Callable[[Checkpoint], None]) -> AsyncGenerator[None, None]:
    async def checkpoint() -> None:
        billed = Cost(*await ledger("spent", False))
        at_worst = Cost(*await ledger("spent", True))
        unanswered = Cost(*await ledger("unanswered"))
        on_checkpoint(Checkpoint(billed, at_worst, unanswered))

    async def repeat() -> None:
        while True:
            await checkpoint()
            await asyncio.sleep(CHECKPOINT_SECONDS)

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()
        await checkpoint()


def _check_total(total: Budget, models: Collection[Model]) -> None:
    if not isinstance(total, Budget) or total.seconds is not None:
        raise InputError("total must be a thinktree.Budget of tokens, usd or requests, as in Budget(usd=5).")
    unpriced = [model.name for model in models if not model.price]
    if total.usd is not None and unpriced:
        raise InputError(
            f"--total-usd needs the price of {unpriced[0]}, which is unknown. "
            "Give --price IN,OUT in dollars per million tokens, or set --total-tokens."
        )


def _check_parallel(parallel: int | None) -> None:
    if parallel is not None and not (isinstance(parallel, int) and 1 <= parallel <= 1000):
        raise InputError(f"--parallel must be a whole number from 1 to 1,000, not {parallel!r:.40}.")
