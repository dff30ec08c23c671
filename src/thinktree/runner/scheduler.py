"""Spreads work over this process's event loop, or over a Ray cluster. It knows nothing of what the work is."""

import asyncio
import collections
import contextlib
import itertools
import logging
import os
import socket
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from thinktree.core.errors import InputError, ModelError, require
from thinktree.core.text import clip
from thinktree.runtime.budget import Remote

log = logging.getLogger("thinktree")

PARALLEL, PARALLEL_LOCAL = 16, 4  # problems at a time on a worker
FAILURES_IN_A_ROW = 10  # problems on which every run fails, after which the fault is not theirs
TRIES = 4  # workers that may die under one item

Each = Callable[[Iterable[Any]], AsyncGenerator[tuple[Any, Any], None]]


class Worker(Protocol):
    async def do(self, item: Any) -> Any: ...

    async def close(self) -> None: ...


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join the Ray cluster at this address, if there is one. `shared` and `schedule` are used inside."""
    if address is None:
        yield
        return
    require("ray", "--ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        yield
        return
    _probe(address)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {clip(str(error), 300)}") from None
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints the cluster's news, and standard output is for results
        try:
            yield
        finally:
            ray.shutdown()


def _probe(address: str) -> None:
    """Ray itself retries a dead address for many minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        raise InputError(
            f"No Ray cluster answers at {address}. Give the HOST:PORT that 'ray start --head' printed, or auto."
        ) from None


def shared(thing: Any, on_ray: bool) -> Remote:
    """One object whose methods every worker can call, one call at a time."""
    if not on_ray:

        async def call(method: str, *arguments: Any) -> Any:
            return getattr(thing, method)(*arguments)

        return call
    import ray

    return _remote(_actor(lambda: thing, ray.get_runtime_context().get_node_id()))


@contextlib.asynccontextmanager
async def schedule(
    make: Callable[[str], Worker],
    parallel: int,
    on_ray: bool = False,
    gpus: bool = False,
    on_loss: Callable[[str], Awaitable[object]] | None = None,
) -> AsyncIterator[Each]:
    """Gives a function from items to (item, result) pairs, each exactly once, in the order that they finish.

    `make(name)` builds a worker: here, or once on each node of the cluster (with `gpus`, on each GPU). A worker has
    `parallel` items at a time. If it dies, `on_loss(name)` is awaited, and its items go to the others.
    """
    if on_ray:
        crew = _Crew(make, gpus, on_loss)
        try:
            yield lambda items: _each(crew.seats, parallel, items, crew.replace)
        finally:
            for seat in crew.seats:
                crew.dismiss(seat)
        return
    worker = make("local")
    try:
        yield lambda items: _each([_Seat("local", worker.do)], parallel, items, None)
    finally:
        await worker.close()


@dataclass(eq=False)
class _Seat:
    name: str
    do: Callable[[Any], Awaitable[Any]]
    actor: Any = None
    place: tuple[str, int] = ("", 0)  # its node, and the GPUs that it holds
    busy: int = 0


async def _each(
    seats: list[_Seat], parallel: int, items: Iterable[Any], replace: Remote | None
) -> AsyncGenerator[tuple[Any, Any], None]:
    fresh = ((item, 1) for item in items)
    again = collections.deque[tuple[Any, int]]()
    flying: dict[asyncio.Future[Any], tuple[_Seat, Any, int]] = {}
    try:
        while True:
            while (seat := min(seats, key=lambda seat: seat.busy)).busy < parallel:
                if not (turn := again.popleft() if again else next(fresh, None)):
                    break
                seat.busy += 1
                flying[asyncio.ensure_future(seat.do(turn[0]))] = (seat, *turn)
            if not flying:
                return
            for future in (await asyncio.wait(flying, return_when=asyncio.FIRST_COMPLETED))[0]:
                seat, item, tries = flying.pop(future)
                seat.busy -= 1
                if replace and (error := future.exception()):
                    await replace(seat, error, tries)
                    again.append((item, tries + 1))
                else:
                    yield item, future.result()
    finally:
        for future in flying:
            future.cancel()
        await asyncio.gather(*flying, return_exceptions=True)


class _Crew:
    """The workers on a cluster."""

    def __init__(
        self, make: Callable[[str], Worker], gpus: bool, on_loss: Callable[[str], Awaitable[object]] | None
    ) -> None:
        self._make, self._on_loss, self._numbers = make, on_loss, itertools.count(1)
        nodes = _nodes()
        places = [(node, 1) for node, has in nodes.items() for _ in range(int(has.get("GPU", 0))) if gpus]
        places = places or [(node, 0) for node, has in nodes.items() if has.get("CPU")]
        if not places:
            raise InputError("No node of the Ray cluster offers a CPU. Add one with 'ray start --address ...'.")
        self.seats = [self._hire(place) for place in places]

    def _hire(self, place: tuple[str, int]) -> _Seat:
        name, make, folder = f"worker {next(self._numbers)}", self._make, Path.cwd()

        def build() -> Worker:
            with contextlib.suppress(OSError):
                os.chdir(folder)  # so that relative paths mean what they do to the driver
            return make(name)

        actor = _actor(build, *place)
        call = _remote(actor)
        return _Seat(name, lambda item: call("do", item), actor, place)

    def dismiss(self, seat: _Seat) -> None:
        import ray

        ray.kill(seat.actor)

    async def replace(self, seat: _Seat, error: BaseException, tries: int) -> None:
        from ray import exceptions

        lost = (exceptions.RayActorError, exceptions.ActorUnschedulableError, exceptions.OutOfMemoryError)
        if not isinstance(error, lost):
            raise getattr(error, "cause", error)
        if seat in self.seats:
            log.warning("Ray %s was lost. Its problems are run again.", seat.name)
            self.seats.remove(seat)
            self.dismiss(seat)
            if self._on_loss:
                await self._on_loss(seat.name)
            if seat.place[0] in _nodes():
                self.seats.append(self._hire(seat.place))
        if tries >= TRIES or not self.seats:
            raise ModelError(
                f"Ray's workers keep dying: {clip(str(error)[-400:], 400)} "
                "Check that each node has this version of thinktree and enough memory, then run this again."
            )


class _Host:
    """The Ray actor around an object."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._thing = build()

    async def call(self, method: str, *arguments: Any) -> Any:
        result = getattr(self._thing, method)(*arguments)
        return await result if asyncio.iscoroutine(result) else result


def _actor(build: Callable[[], Any], node: str, gpus: int = 0) -> Any:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    there = NodeAffinitySchedulingStrategy(node, soft=False)
    threads = {"env_vars": {"OMP_NUM_THREADS": str(max(1, int(_nodes().get(node, {}).get("CPU", 1))))}}  # Ray sets 1
    host: Any = ray.remote(_Host)
    return host.options(num_cpus=0, num_gpus=gpus, scheduling_strategy=there, runtime_env=threads).remote(build)


def _remote(actor: Any) -> Remote:
    return lambda method, *arguments: asyncio.wrap_future(actor.call.remote(method, *arguments).future())


def _nodes() -> dict[str, dict[str, float]]:
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call, unused-ignore]
