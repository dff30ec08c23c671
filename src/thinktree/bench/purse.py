"""The cap on a whole bench. Every request of every run reserves its worst case here before it is sent."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence

from thinktree.bench.scheduler import Call
from thinktree.core.errors import ModelError, TransientError
from thinktree.core.model import Model, Reply, Request
from thinktree.runtime.budget import FREE, Cost

PICO = 10**12
POLL_SECONDS = 0.02

Ticket = tuple[str, int]  # its holder, and a number


class CapReached(ModelError):
    """The run is left unfinished, and counts neither as right nor as wrong."""


class Purse:
    def __init__(self, caps: Mapping[str, float | None], spent: Sequence[int]) -> None:
        limits = (caps["tokens"], None if caps["usd"] is None else caps["usd"] * PICO, caps["requests"])
        self._caps = {unit: limit for unit, limit in enumerate(limits) if limit is not None}
        self._committed = list(spent)  # spent, or reserved by requests in flight
        self._spent = list(spent)
        self._held: dict[Ticket, Cost] = {}
        self._empty = False

    def reserve(self, ticket: Ticket, worst: Cost) -> bool | None:
        """True: go ahead. False: the cap is reached. None: ask again, as refunds are due."""
        if not self._empty and all(self._committed[unit] + worst[unit] <= cap for unit, cap in self._caps.items()):
            self._held[ticket] = worst
            self._committed = [a + b for a, b in zip(self._committed, worst, strict=True)]
            return True
        self._empty |= not self._held
        return False if self._empty else None

    def settle(self, ticket: Ticket, cost: Cost | None) -> None:
        """A request with no known cost may have been billed, and counts at its worst."""
        if worst := self._held.pop(ticket, None):
            for unit, amount in enumerate(cost or worst):
                self._committed[unit] += amount - worst[unit]
                self._spent[unit] += amount

    def abandon(self, holder: str) -> None:
        for ticket in [ticket for ticket in self._held if ticket[0] == holder]:
            self.settle(ticket, None)

    def spent(self, in_flight: bool) -> list[int]:
        return list(self._committed if in_flight else self._spent)


class Metered(Model):
    """A model that all of a worker's runs share, and that pays from the purse."""

    def __init__(self, model: Model, identity: str, purse: Call, holder: str, numbers: "itertools.count[int]") -> None:
        self.model, self.identity = model, identity
        self._purse, self._holder, self._numbers = purse, holder, numbers
        self._places = asyncio.Semaphore(model.concurrency)
        self._mirror()

    def _mirror(self) -> None:
        for name in ("name", "price", "context", "max_samples", "concurrency", "thinking_tokens", "embedded"):
            setattr(self, name, getattr(self.model, name))

    def count(self, request: Request) -> int:
        return self.model.count(request)

    async def load(self) -> None:
        await self.model.load()
        self._mirror()

    async def complete(self, request: Request) -> Reply:
        worst = Cost.of(self.count(request), len(request.seeds) * request.max_tokens, self.price)
        ticket, cost = (self._holder, next(self._numbers)), FREE
        async with self._places:
            billed_blind = False
            try:
                while (admitted := await self._purse("reserve", ticket, worst)) is None:
                    await asyncio.sleep(POLL_SECONDS)
                if not admitted:
                    raise CapReached("The cap on the total is reached.")
                billed_blind = True
                reply = await self.model.complete(request)
                billed_blind, cost = False, Cost.of(reply.prompt_tokens, reply.completion_tokens, self.price)
                return reply
            except Exception as error:
                billed_blind = isinstance(error, TransientError) and error.billed
                raise
            finally:
                await self._purse("settle", ticket, None if billed_blind else cost)

    async def close(self) -> None:
        await self.model.close()
