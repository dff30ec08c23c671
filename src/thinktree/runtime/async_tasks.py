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

_AWAITED = ("check", "prepare")  # the runtime awaits these itself
_CALLED_PLAINLY = (*(name for name in dir(Task) if name[0] != "_" and name not in _AWAITED), "moves", "oracle")
_waiting_loop = contextvars.ContextVar[asyncio.AbstractEventLoop]("thinktree's waiting loop")


@functools.lru_cache(maxsize=64)
def _async_methods(kind: Any) -> list[str]:
    return [name for name in _CALLED_PLAINLY if inspect.iscoroutinefunction(getattr(kind, name, None))]


def with_plain_methods(task: Task) -> Task:
    """A copy whose async methods can be called plainly. A task with none is returned as it is."""
    names = _async_methods(cast(Any, type(task)))
    if not names or waits_for_async(task):
        return task
    plain = copy.copy(task)
    for name in names:
        vars(plain)[name] = functools.partial(_wait, getattr(task, name))
    vars(plain)["_waits_for_async"] = True
    return plain


def waits_for_async(task: Task) -> bool:
    """Whether it is such a copy, whose methods are best called through `call_in_thread`."""
    return hasattr(task, "_waits_for_async")


async def call_in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call it on a thread, from which async methods run on this loop, where the user's connections live."""

    def call(loop: asyncio.AbstractEventLoop) -> T:
        _waiting_loop.set(loop)
        return function(*arguments)

    return await in_thread(call, asyncio.get_running_loop())


def _wait(method: Callable[..., Any], *arguments: Any) -> Any:
    work = method(*arguments)
    loop = _waiting_loop.get(None)
    return asyncio.run_coroutine_threadsafe(work, loop).result() if loop else block(work)
