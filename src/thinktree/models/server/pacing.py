"""When a request may leave. Every run that uses a model shares these, on whatever thread and event loop."""

import asyncio
import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass


class Gate:
    """Limits the requests in flight at one server. Each 429 takes one place away, and five replies give one back."""

    def __init__(self, ceiling: float = math.inf) -> None:
        self.limit = self._ceiling = ceiling
        self._inside = self._peak = 0
        self._shut_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._lock = threading.Lock()

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiting.append(turn)
            self._admit()
        try:
            await turn
            while (pause := self._shut_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            yield
        finally:
            with self._lock:
                if turn in self._waiting:
                    self._waiting.remove(turn)
                else:
                    self._inside -= 1
                self._admit()

    def narrow(self, wait: float | None) -> None:
        with self._lock:
            self.limit = max(min(self.limit, self._peak) - 1, 1)
            self._shut_until = max(self._shut_until, time.monotonic() + (wait or 0))

    def widen(self) -> None:
        with self._lock:
            self.limit = min(self.limit + 0.2, self._ceiling)

    def _admit(self) -> None:
        while self._waiting and self._inside + 1 <= self.limit:
            turn = self._waiting.popleft()
            with contextlib.suppress(RuntimeError):  # its loop has closed
                turn.get_loop().call_soon_threadsafe(_wake, turn)
                self._inside += 1
        self._peak = max(self._peak, self._inside)


def _wake(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)


@dataclass
class Booking:
    at: float
    tokens: int  # the worst case, until the reply tells


class Rates:
    """The user's own limits. Requests are evenly spaced, since providers enforce theirs by the second too."""

    def __init__(self, rpm: int | None, tpm: int | None, minute: float = 60.0) -> None:
        self._gap = minute / rpm if rpm else 0.0
        self._tpm, self._minute = tpm, minute
        self._next = 0.0
        self._booked: deque[Booking] = deque()
        self._lock = threading.Lock()

    async def book(self, tokens: int) -> Booking:
        while True:
            with self._lock:
                now = time.monotonic()
                pause = self._next - now if self._has_room(tokens, now) else self._minute / 300
                if pause <= 0:
                    self._next = now + self._gap
                    booking = Booking(now, tokens)
                    if self._tpm:
                        self._booked.append(booking)
                    return booking
            await asyncio.sleep(pause)

    def _has_room(self, tokens: int, now: float) -> bool:
        while self._booked and self._booked[0].at <= now - self._minute:
            self._booked.popleft()
        used = sum(booking.tokens for booking in self._booked)
        return not (self._tpm and used) or used + tokens <= self._tpm  # one too large for any minute goes alone
