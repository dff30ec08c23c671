"""Sends what the user's own code prints to standard error, so that a command's output holds only its result."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TextIO

_ROUTER: ContextVar["_Router | None"] = ContextVar("router", default=None)
_IN_USERS_CODE = ContextVar("in_users_code", default=False)


class _Router:
    """Stands in for `sys.stdout`. Once diverted, only the command's own thread and code reach the real one."""

    def __init__(self, stdout: TextIO) -> None:
        self.original = self.results = stdout
        self.diverted = False
        self._owner = threading.get_ident()
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        is_stray = self.diverted and (_IN_USERS_CODE.get() or threading.get_ident() != self._owner)
        return getattr(sys.stderr if is_stray else self.results, name)

    def divert(self) -> None:
        """Child processes and C write to the descriptor, so the results move to a copy of it."""
        with self._lock:
            original = self.original
            if not self.diverted and original is sys.__stdout__ and sys.__stderr__:
                original.flush()
                self.results = os.fdopen(os.dup(1), "w", encoding=original.encoding, errors=original.errors)
                os.dup2(2, 1)
            self.diverted = True


@contextlib.contextmanager
def results_only(until_exit: bool) -> Iterator[None]:
    """Around a command. With `until_exit` the diversion stays, for threads and exit handlers that outlive it."""
    router: Any = _Router(sys.stdout)
    token = _ROUTER.set(router)
    try:
        with contextlib.redirect_stdout(router):
            yield
    finally:
        _ROUTER.reset(token)
        results, router.results = router.results, router.original
        if results is not router.original:
            if not until_exit:
                router.original.flush()
                os.dup2(results.fileno(), 1)
            results.close()


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Outside a command this changes nothing: a program's standard output is its own."""
    if router := _ROUTER.get():
        router.divert()
    token = _IN_USERS_CODE.set(True)
    try:
        yield
    finally:
        _IN_USERS_CODE.reset(token)


def in_users_code() -> bool:
    return _IN_USERS_CODE.get()
