"""Background threads that event loops can wait for, and that never hold up the end of the process."""

import asyncio
import atexit
import contextlib
import threading
from collections.abc import Callable


class Stopped(BaseException):
    """Nobody wants this work any more. Not an Exception, so that no library's retry loop swallows it."""


def check(stop: threading.Event) -> None:
    if stop.is_set():
        raise Stopped


def spawn(work: Callable[[], None], stop: threading.Event, wake: Callable[[], None] = lambda: None) -> None:
    """Run `work` on a daemon thread. At exit, set `stop`, `wake` it and give it a moment.

    A daemon thread that is still inside torch when the interpreter goes down aborts the process.
    """

    def halt() -> None:
        stop.set()
        wake()
        with contextlib.suppress(KeyboardInterrupt):
            thread.join(timeout=10)

    def run() -> None:
        try:
            work()
        finally:
            if not stop.is_set():
                atexit.unregister(halt)

    thread = threading.Thread(target=run, name="thinktree-engine", daemon=True)
    atexit.register(halt)
    thread.start()


def settle(future: "asyncio.Future[None]", error: BaseException | None = None) -> None:
    """Wake a future's loop from any thread, unless that loop has gone or has stopped waiting."""

    def wake() -> None:
        if future.done():
            return
        if error is None:
            future.set_result(None)
        else:
            future.set_exception(error)

    with contextlib.suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(wake)


class SharedCall:
    """One slow call that any number of loops may wait for. It is told to stop when the last of them leaves."""

    def __init__(self, call: Callable[[threading.Event], None]) -> None:
        self._call = call
        self._lock = threading.Lock()
        self._waiters: set[asyncio.Future[None]] = set()
        self._stop: threading.Event | None = None  # of the call in progress

    async def wait(self) -> None:
        future = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiters.add(future)
            if self._stop is None:
                self._start()
        try:
            await future
        finally:
            with self._lock:
                self._waiters.discard(future)
                if self._stop is not None and not self._waiters and future.cancelled():
                    self._stop.set()

    def _start(self) -> None:
        stop = self._stop = threading.Event()
        spawn(lambda: self._run(stop), stop)

    def _run(self, stop: threading.Event) -> None:
        error: BaseException | None = None
        try:
            self._call(stop)
        except BaseException as raised:
            error = raised
        with self._lock:
            self._stop = None
            if not isinstance(error, Stopped):
                for future in self._waiters:
                    settle(future, error)
                self._waiters.clear()
            elif self._waiters and threading.main_thread().is_alive():
                self._start()  # they came while the abandoned call was winding down
