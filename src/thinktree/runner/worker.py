"""Does a runner's work in one session, in this process or on a node of a Ray cluster."""

import contextlib
import copy
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from thinktree.config.session import Session
from thinktree.config.stores import StoreArgument
from thinktree.core.errors import ThinktreeError
from thinktree.core.records import Record
from thinktree.core.text import clip
from thinktree.runner import transfer
from thinktree.runtime.budget import OuterBudget, Remote
from thinktree.runtime.store import Store

Solve = Callable[[Any, Session], Awaitable[Any]]  # from an item to its result


class Worker:
    def __init__(
        self,
        name: str,
        solve: Solve,
        ledger: Remote,
        identities: Mapping[str, str],
        sizes: Mapping[str, str],
        store: StoreArgument = False,
        sends_runs: bool = False,
    ) -> None:
        """A worker that cannot reach the store `sends_runs` back with each result."""
        self.session = Session(store, OuterBudget(ledger, name), identities, sizes)
        self._solve = solve
        self._sends_runs = sends_runs

    async def do(self, item: Any) -> tuple[Any, dict[str, Record]]:
        """The result, and the runs that are sent back, by id."""
        if not self._sends_runs:
            return await self._solve(item, self.session), {}
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Store(Path(folder, "store.db"))) as store:
            session = copy.copy(self.session)
            session.store = store
            result = await self._solve(item, session)
            runs = [summary["run"] for summary in store.runs()]
            return result, {run: transfer.pack(store, run) for run in runs}


def describe(error: Exception) -> str:
    """Why one problem failed, short enough to keep with its result."""
    text = str(error) if isinstance(error, ThinktreeError) else f"{type(error).__name__}: {error}"
    return clip(text, 600)
