"""Waits for async work from code that is not async."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from thinktree.runtime.stray_output import in_users_code

T = TypeVar("T")


def block(work: Coroutine[Any, Any, T], interrupt: Callable[[], object] | None = None) -> T:
    """Run on a new loop: in this thread, or in another if this one has a loop, as a notebook's does.

    The first Ctrl-C calls `interrupt` on that loop, or else cancels the work. A second one raises as usual.
    """
    loop = asyncio.new_event_loop()
    loop.set_task_factory(_new_task)
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            try:
                return runner.get_loop().run_until_complete(task)
            except asyncio.CancelledError:
                raise KeyboardInterrupt from None

    with _first_ctrl_c(loop, interrupt or task.cancel):
        if not _has_loop():
            return run()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()


def _new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    """`sys.exit` in any task ends the whole loop. In one that the user's code starts, it is an ordinary error."""
    if not in_users_code():
        return asyncio.Task(work, loop=loop, **options)

    async def without_exit() -> Any:
        try:
            return await work
        except SystemExit as error:
            raise RuntimeError(f"SystemExit: {error}") from error

    task = asyncio.Task(without_exit(), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # it may be cancelled before it starts
    return task


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def _first_ctrl_c(loop: asyncio.AbstractEventLoop, interrupt: Callable[[], object]) -> Iterator[None]:
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or previous is None:
        yield
        return

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, previous)
        if not loop.is_closed():
            loop.call_soon_threadsafe(interrupt)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
