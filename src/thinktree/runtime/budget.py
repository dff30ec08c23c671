"""Budgets: reserve a request's worst case, then spend. A run's budget may lie inside one that many runs share."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from operator import add, sub
from typing import Any, NamedTuple

from thinktree.core.errors import ModelError, TransientError
from thinktree.core.model import Model, Price, Reply, Request
from thinktree.core.usage import Budget

PICO = 10**12
POLL_SECONDS = 0.02

Remote = Callable[..., Awaitable[Any]]  # calls a method, by name, of an object that may be in another process


class Cost(NamedTuple):
    """Whole numbers, so that a sum does not depend on the order of its terms."""

    tokens: int = 0
    picodollars: int = 0
    requests: int = 0

    @classmethod
    def of(cls, prompt_tokens: int, completion_tokens: int, price: Price | None) -> "Cost":
        money = math.ceil(price.of(prompt_tokens, completion_tokens) * PICO) if price else 0
        return cls(prompt_tokens + completion_tokens, money, 1)


FREE = Cost()


class CapReached(ModelError):
    """The outer budget is spent. The run is left unfinished, and counts neither as right nor as wrong."""


class Ledger:
    """Counts against one budget. One part in `margin` is kept for lost attempts, so that a retry changes no tree."""

    def __init__(self, budget: Budget, spent: Sequence[int] = FREE, margin: int | None = None) -> None:
        limits = (budget.tokens, None if budget.usd is None else budget.usd * PICO, budget.requests)
        self._caps = {unit: int(limit) for unit, limit in enumerate(limits) if limit is not None}
        self._margins = {unit: cap // margin if margin else 0 for unit, cap in self._caps.items()}
        self._committed = list(spent)  # spent, or reserved by requests in flight
        self._lost = list(FREE)  # the worst case of attempts that may have been billed
        self._held: dict[Any, Cost] = {}  # reservations, by ticket
        self._empty = False

    def lacks(self, cost: Cost, hold: Cost = FREE) -> str | None:
        """The limit that paying `cost`, with `hold` left over, would pass."""
        for unit, cap in self._caps.items():
            if self._committed[unit] + cost[unit] + hold[unit] + max(self._lost[unit], self._margins[unit]) > cap:
                return ("token", "dollar", "request")[unit]
        return None

    def reserve(self, ticket: Any, worst: Cost) -> None:
        self._held[ticket] = worst
        self._committed = [*map(add, self._committed, worst)]

    def settle(self, ticket: Any, cost: Cost | None) -> None:
        """End a reservation. A request with no known cost may have been billed, and counts at its worst."""
        if worst := self._held.pop(ticket, None):
            self._committed = [*map(add, map(sub, self._committed, worst), cost or FREE)]
            self._lost = self._lost if cost else [*map(add, self._lost, worst)]

    def admit(self, ticket: tuple[str, int], worst: Cost) -> bool | None:
        """Reserve for one of several holders. False if the budget is spent; None while refunds are still due."""
        if not (self._empty or self.lacks(worst)):
            self.reserve(ticket, worst)
            return True
        self._empty |= not self._held
        return False if self._empty else None

    def abandon(self, holder: str) -> None:
        for ticket in [ticket for ticket in self._held if ticket[0] == holder]:
            self.settle(ticket, None)

    def spent(self, in_flight: bool) -> list[int]:
        held = () if in_flight else self._held.values()
        return [self._committed[unit] + lost - sum(cost[unit] for cost in held) for unit, lost in enumerate(self._lost)]


class OuterBudget:
    """One holder's access to a shared ledger. Its runs also share each model's limit on requests in flight."""

    def __init__(self, ledger: Remote, holder: str) -> None:
        self._ledger, self._holder, self._numbers = ledger, holder, itertools.count()
        self._places: dict[int, asyncio.Semaphore] = {}

    async def complete(self, model: Model, request: Request, worst: Cost) -> Reply:
        ticket = self._holder, next(self._numbers)
        cost: Cost | None = FREE
        async with self._places.setdefault(id(model), asyncio.Semaphore(model.concurrency)):
            try:
                while (admitted := await self._ledger("admit", ticket, worst)) is None:
                    await asyncio.sleep(POLL_SECONDS)
                if not admitted:
                    raise CapReached("The cap on the total is reached.")
                cost = None
                reply = await model.complete(request)
                cost = Cost.of(reply.prompt_tokens, reply.completion_tokens, model.price)
                return reply
            except Exception as error:
                cost = None if isinstance(error, TransientError) and error.billed else FREE
                raise
            finally:
                await self._ledger("settle", ticket, cost)
