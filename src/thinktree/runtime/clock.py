"""A run's time, and the reason that it must stop."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")

LAST_SHARE = 0.98  # of a time limit; the rest is for writing down the result


class Halt(NamedTuple):
    stopped: Literal["budget", "interrupted", "error"]
    reason: str
    error: BaseException | None = None


def out_of(unit: str) -> Halt:
    return Halt("budget", f"the {unit} budget is spent")


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self.limit = seconds
        self.halt: Halt | None = None
        self.changed = asyncio.Event()  # set by whatever a waiter may care about
        self._started = time.monotonic()
        self._held_back: Callable[[], float] | None = None

    def start(self) -> None:
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def interrupted(self) -> bool:
        return self.halt is not None and self.halt.stopped == "interrupted"

    def stop(self, halt: Halt) -> None:
        """The first reason stands, unless a graver one follows a spent budget."""
        if self.halt is None or (self.halt.stopped == "budget" and halt.stopped != "budget"):
            self.halt = halt
        self.changed.set()

    def left(self, share: float = LAST_SHARE) -> float | None:
        """Seconds until this share of the limit has passed. Stops the run if it has."""
        if self.limit is None:
            return None
        held_back = self._held_back() if self._held_back else 0.0
        left = self.limit * share - held_back - self.elapsed
        if left <= 0:
            self.stop(out_of("time"))
        return max(left, 0)

    @contextlib.contextmanager
    def holding_back(self, seconds: Callable[[], float]) -> Iterator[None]:
        """Meanwhile, time runs out early by as much as later work then needs."""
        self._held_back = seconds
        try:
            yield
        finally:
            self._held_back = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, limit, self.limit = time.monotonic(), self.limit, None
        try:
            yield
        finally:
            self._started += time.monotonic() - before
            self.limit = limit

    async def wait(self, until: Callable[[], bool], share: float = LAST_SHARE) -> bool:
        """Wait for a condition. False if the time runs out or the run is interrupted first."""
        while not until():
            left = self.left(share)
            if left == 0 or self.interrupted:
                return False
            self.changed.clear()
            if left is None:
                await self.changed.wait()
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self.changed.wait()
        return True

    async def gather(self, work: Sequence[Awaitable[T]]) -> list[T | None]:
        """Results in order, with None for whatever the clock cut short."""
        tasks = [asyncio.ensure_future(item) for item in work]
        everything = asyncio.gather(*tasks, return_exceptions=True)
        everything.add_done_callback(lambda _: self.changed.set())
        try:
            await self.wait(everything.done)
        finally:
            for task in tasks:
                task.cancel()
            await everything
        return [None if task.cancelled() else task.result() for task in tasks]
