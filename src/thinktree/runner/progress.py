"""Tells a caller how a run stands while it goes on."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from thinktree.core.tree import Node, Tree
from thinktree.runner.result import Result

Progress = Callable[[Result], object]


class Leader:
    """Follows the most promising node, reading each of the tree's events once."""

    def __init__(self, tree: Tree, whole_answers: bool) -> None:
        self._tree, self._whole_answers = tree, whole_answers
        self._node: Node | None = None
        self._events_seen = 0

    def now(self) -> Node | None:
        events = self._tree.events[self._events_seen :]
        self._events_seen = len(self._tree.events)
        touched = [self._tree.nodes[event.node] for event in events]
        alive = [node for node in touched if node.alive]
        if self._whole_answers:
            rivals = [*alive, self._node] if self._node else alive
            self._node = max(rivals, key=lambda node: (bool(node.check), node.value), default=None)
        else:
            self._node = max(alive, key=lambda node: (bool(node.score), node.depth, node.value), default=self._node)
        return self._node


class Reporter:
    """Calls `on_progress`. The calls of an async one are awaited in turn, while the search goes on."""

    def __init__(self, on_progress: Progress | None) -> None:
        self.on_progress = on_progress
        self._latest: asyncio.Future[None] | None = None

    def report(self, result: Result) -> None:
        returned = self.on_progress(result) if self.on_progress else None
        if inspect.isawaitable(returned):
            self._latest = asyncio.ensure_future(_after(self._latest, returned))

    async def wait(self) -> None:
        """Until every report has been made."""
        await (self._latest or asyncio.sleep(0))


async def _after(earlier: Awaitable[None] | None, report: Awaitable[object]) -> None:
    await (earlier or asyncio.sleep(0))
    await report
