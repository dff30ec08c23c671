"""Workers on a Ray cluster: one for each node or GPU, replaced when it dies."""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.core.errors import InputError, ModelError, require
from thinktree.core.text import clip
from thinktree.runner.pool import Pool, WorkerHandle
from thinktree.runtime.budget import Remote

log = logging.getLogger("thinktree")

TRIES = 4  # workers that may die under one item


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join the Ray cluster at this address, if there is one. The rest of this module works only inside."""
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


def shared(thing: Any) -> Remote:
    """One object, on this node, whose methods every worker can call, one call at a time."""
    import ray

    here = _Place(ray.get_runtime_context().get_node_id(), gpus=0)
    return _remote(_start_actor(lambda: thing, here))


class _Place(NamedTuple):
    node: str
    gpus: int


class RayPool(Pool):
    def __init__(
        self, make: Callable[[str], Any], parallel: int, on_gpus: bool, on_loss: Callable[[str], Awaitable[object]]
    ) -> None:
        """`make(name)` builds a worker on its node. If it dies, `on_loss(name)` is awaited."""
        super().__init__([], parallel)
        self._make = make
        self._on_loss = on_loss
        self._numbers = itertools.count(1)
        self._actors: dict[WorkerHandle, tuple[Any, _Place]] = {}
        for place in _places(on_gpus):
            self._start(place)

    async def recover(self, worker: WorkerHandle, error: BaseException, attempt: int) -> None:
        from ray import exceptions

        deaths = (exceptions.RayActorError, exceptions.ActorUnschedulableError, exceptions.OutOfMemoryError)
        if not isinstance(error, deaths):
            raise getattr(error, "cause", error)
        if worker in self.workers:  # each of its items reports the same death
            log.warning("Ray %s was lost. Its problems are run again.", worker.name)
            place = self._kill(worker)
            await self._on_loss(worker.name)
            if place.node in _nodes():
                self._start(place)
        if attempt >= TRIES or not self.workers:
            raise ModelError(
                f"Ray's workers keep dying: {clip(str(error)[-400:], 400)} "
                "Check that each node has this version of thinktree and enough memory, then run this again."
            )

    def close(self) -> None:
        for worker in list(self.workers):
            self._kill(worker)

    def _start(self, place: _Place) -> None:
        name = f"worker {next(self._numbers)}"
        make = self._make  # `build` is sent to the node, so it must not refer to the pool
        folder = Path.cwd()

        def build() -> Any:
            with contextlib.suppress(OSError):
                os.chdir(folder)  # so that relative paths mean what they do to the driver
            return make(name)

        actor = _start_actor(build, place)
        call = _remote(actor)
        worker = WorkerHandle(name, lambda item: call("do", item))
        self.workers.append(worker)
        self._actors[worker] = actor, place

    def _kill(self, worker: WorkerHandle) -> _Place:
        """Returns the place that it leaves free."""
        import ray

        self.workers.remove(worker)
        actor, place = self._actors.pop(worker)
        ray.kill(actor)
        return place


def _places(on_gpus: bool) -> list[_Place]:
    """Each GPU, if they are wanted and there are any. Otherwise each node that has a CPU."""
    nodes = _nodes()
    gpus = [_Place(node, 1) for node, resources in nodes.items() for _ in range(int(resources.get("GPU", 0)))]
    if on_gpus and gpus:
        return gpus
    cpus = [_Place(node, 0) for node, resources in nodes.items() if resources.get("CPU")]
    if not cpus:
        raise InputError("No node of the Ray cluster offers a CPU. Add one with 'ray start --address ...'.")
    return cpus


class _Actor:
    """The Ray actor around an object."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._thing = build()

    async def call(self, method: str, *arguments: Any) -> Any:
        result = getattr(self._thing, method)(*arguments)
        return await result if asyncio.iscoroutine(result) else result


def _start_actor(build: Callable[[], Any], place: _Place) -> Any:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    there = NodeAffinitySchedulingStrategy(place.node, soft=False)
    cpus = int(_nodes().get(place.node, {}).get("CPU", 1))
    threads = {"env_vars": {"OMP_NUM_THREADS": str(max(1, cpus))}}  # Ray would set 1
    actor: Any = ray.remote(_Actor)
    return actor.options(num_cpus=0, num_gpus=place.gpus, scheduling_strategy=there, runtime_env=threads).remote(build)


def _remote(actor: Any) -> Remote:
    return lambda method, *arguments: asyncio.wrap_future(actor.call.remote(method, *arguments).future())


def _nodes() -> dict[str, dict[str, float]]:
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call, unused-ignore]
