"""The one path to the world, as the gateway is to a model: what a run observes is limited, recorded and replayed."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from thinktree.runtime.clock import Clock
from thinktree.runtime.journal import Journal
from thinktree.runtime.sampler import digest


class World:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal, self._clock = journal, clock
        self._seen: dict[str, Any] = {}

    async def observe(self, observer: str, subjects: Iterable[str], look: Callable[[str], Any]) -> dict[str, Any]:
        """By subject, the JSON value that `look` finds. Subjects that the clock cut short are left out.

        `look` may return an awaitable, and those of a wave run together. It is called once for each observer and
        subject, even if the run is resumed. Runs share no observations, since the world may change between them.
        """
        keys = {subject: digest(json.dumps((self._journal.run, observer, subject))) for subject in subjects}
        pending = []
        for subject, key in keys.items():
            if key in self._seen:
                continue
            stored = self._journal.observed(key)
            if stored is not None:
                self._seen[key] = stored
            elif self._clock.left() != 0:
                found = look(subject)
                if inspect.isawaitable(found):
                    pending.append(self._await(key, found))
                else:
                    self._note(key, found)
        if pending:
            await self._clock.gather(pending)
        return {subject: self._seen[key] for subject, key in keys.items() if key in self._seen}

    async def observe_one(self, name: str, look: Callable[[], Awaitable[Any]]) -> Any:
        """None if the clock cut it short."""
        return None if self._clock.interrupted else (await self.observe("", [name], lambda _: look())).get(name)

    async def _await(self, key: str, found: Awaitable[Any]) -> None:
        self._note(key, await found)

    def _note(self, key: str, found: Any) -> None:
        self._seen[key] = found
        if found is not None:
            self._journal.observe(key, found)
