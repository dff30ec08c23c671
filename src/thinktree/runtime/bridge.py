"""Lets any method of a task be async, although the tree calls them plainly."""

import asyncio
import contextvars
import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from thinktree.core.task import Task
from thinktree.runtime.blocking import block
from thinktree.runtime.processes import in_thread

T = TypeVar("T")

_PLAIN = (
    *(name for name in dir(Task) if name[0] != "_" and name not in ("check", "prepare")),
    "moves",
    "oracle",
    "grade",
)
_waiting_loop = contextvars.ContextVar[asyncio.AbstractEventLoop]("thinktree's waiting loop")


@functools.lru_cache(maxsize=64)
def _async_methods(kind: Any) -> list[str]:
    return [name for name in _PLAIN if inspect.iscoroutinefunction(getattr(kind, name, None))]


def bridged(task: Task) -> Task:
    """A stand-in whose async methods can be called plainly. A task with none is returned as it is."""
    if not (names := _async_methods(cast(Any, type(task)))) or is_bridged(task):
        return task
    stand_in = copy.copy(task)
    vars(stand_in).update({name: functools.partial(_wait, getattr(task, name)) for name in names}, _bridged=True)
    return stand_in


def is_bridged(task: Task) -> bool:
    return hasattr(task, "_bridged")


async def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Call it on a thread, from which async methods run on this loop, where the user's connections live."""

    def call(loop: asyncio.AbstractEventLoop) -> T:
        _waiting_loop.set(loop)
        return function(*arguments)

    return await in_thread(call, asyncio.get_running_loop())


def _wait(method: Callable[..., Any], *arguments: Any) -> Any:
    work = method(*arguments)
    return asyncio.run_coroutine_threadsafe(work, loop).result() if (loop := _waiting_loop.get(None)) else block(work)
