"""Keeps idle connections from using up the process's file descriptors."""

import asyncio
import contextlib
import time
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

FIRST_REQUEST_SECONDS = 20
IDLE_SECONDS = 75  # longer than clients keep a connection, so none sends just as it closes
WANTED = 65_536  # file descriptors


def file_descriptors() -> int:
    """How many this process may open, once it has asked for more."""
    with contextlib.suppress(ImportError):
        import resource

        soft, hard = (limit % 2**63 for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED)), resource.getrlimit(resource.RLIMIT_NOFILE)[1])
            )
        return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**63, WANTED)
    return 2048


class Connection(H11Protocol):
    """uvicorn's own timer starts only after a reply, and any byte stops it."""

    most = WANTED

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = time.monotonic() + FIRST_REQUEST_SECONDS
        self._timer = self.loop.call_later(FIRST_REQUEST_SECONDS, self._watch)
        if len(self.connections) > self.most:  # the one that has waited longest makes room, which may be this one
            others: list[Any] = [*self.connections]
            idle = [each for each in others if each.is_idle and not each.transport.is_closing()]
            min(idle, key=lambda each: each._deadline).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def on_response_complete(self) -> None:
        self._deadline = time.monotonic() + IDLE_SECONDS
        super().on_response_complete()

    def shutdown(self) -> None:
        if not self.is_idle and self.cycle.more_body:  # its request has not arrived, so there is nothing to finish
            self.transport.abort()
        else:
            super().shutdown()

    def _watch(self) -> None:
        if self.is_idle and time.monotonic() >= self._deadline:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(FIRST_REQUEST_SECONDS / 4, self._watch)
