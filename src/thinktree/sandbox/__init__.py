"""Runs code that a model wrote. A `Policy` lists what it may see, and a platform, which is one file, enforces that."""

import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from thinktree.runtime import processes
from thinktree.sandbox import bubblewrap, unconfined
from thinktree.sandbox.policy import Mount, Policy

__all__ = ["Mount", "Platform", "Policy", "execute", "platform"]


class Platform(Protocol):
    def require(self) -> object:
        """Raises `InputError`, with the remedy, if it does not work on this machine."""

    def started(
        self, command: Sequence[str], policy: Policy, given: bytes
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        """The running command, which reads `given`. On leaving, it ends with all its children."""


def platform(sandboxed: bool) -> Platform:
    return bubblewrap if sandboxed else unconfined


async def execute(command: Sequence[str], policy: Policy, seconds: float, sandboxed: bool = True) -> processes.Ended:
    """Raises `TimeoutError` after `seconds`."""
    with platform(sandboxed).started(command, policy, b"") as process:
        return await processes.ended(process, seconds)
