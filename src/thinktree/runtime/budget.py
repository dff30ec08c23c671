"""Budgets: reserve a request's worst case, then spend. A run's budget may lie inside one that many runs share."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from operator import add
from typing import Any, NamedTuple

from thinktree.core.errors import ModelError, TransientError
from thinktree.core.model import Model, Price, Reply, Request
from thinktree.core.text import count, dollars
from thinktree.core.usage import Budget
from thinktree.runtime.clock import Halt, out_of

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

    @classmethod
    def billed(cls, reply: Reply, price: Price | None) -> "Cost":
        return cls(reply.prompt_tokens + reply.completion_tokens, math.ceil((reply.dollars(price) or 0) * PICO), 1)


FREE = Cost()


class Overrun(NamedTuple):
    """The most by which a bill has passed its reservation. It may be a fee or a factor, so both are allowed for."""

    fee: int = 0
    factor: float = 1.0

    def after(self, worst: int, billed: int) -> "Overrun":
        return Overrun(max(self.fee, billed - worst), max(self.factor, billed / worst if worst else 1))

    def on(self, worst: int, requests: int) -> int:
        return max(self.fee * requests, math.ceil(worst * (self.factor - 1)))


class CapReached(ModelError):
    """The outer budget is spent. The run is left unfinished, and counts neither as right nor as wrong."""


class Ledger:
    """Counts against one budget. One part in `margin` is kept for lost attempts, so that a retry changes no tree."""

    def __init__(self, budget: Budget, spent: Sequence[int] = FREE, margin: int | None = None) -> None:
        limits = (budget.tokens, None if budget.usd is None else budget.usd * PICO, budget.requests)
        self._caps = {unit: int(limit) for unit, limit in enumerate(limits) if limit is not None}
        self._margins = {unit: cap // margin if margin else 0 for unit, cap in self._caps.items()}
        self._margin = margin
        self._committed = list(spent)  # spent, or reserved by requests in flight
        self._lost = list(FREE)  # the worst case of attempts that may have been billed
        self._held: dict[Any, Cost] = {}  # reservations, by ticket
        self._empty = False
        self._untried = budget.tokens is not None or budget.usd is not None
        self.overruns: dict[int, Overrun] = {}  # by limited unit, once a model has billed more than was reserved

    def lacks(self, cost: Cost, hold: Cost = FREE) -> bool:
        """Whether paying `cost`, with `hold` left over, would pass a limit."""
        return self._short(cost, hold) is not None

    def _short(self, cost: Cost, hold: Cost) -> int | None:
        for unit, cap in self._caps.items():
            if self._needs(unit, cost, hold) + max(self._lost[unit], self._margins[unit]) > cap:
                return unit
        return None

    def _needs(self, unit: int, cost: Cost, hold: Cost) -> int:
        need = self._committed[unit] + cost[unit] + hold[unit]
        if unit in self.overruns:
            need += sum(
                self.overruns[unit].on(each[unit], each.requests) for each in (cost, hold, *self._held.values())
            )
        return need

    def halt(self, cost: Cost, hold: Cost = FREE) -> Halt | None:
        """Why `cost` cannot be paid, with the budget that would do."""
        unit = self._short(cost, hold)
        if unit is None:
            return None
        name, need = ("token", "dollar", "request")[unit], self._needs(unit, cost, hold)
        if name == "request" or self.passed:
            return out_of(name)
        need += max(self._lost[unit], need // (self._margin - 1) if self._margin else 0)
        enough = dollars(need / PICO) if name == "dollar" else count(need, "token")
        state = "spent" if 2 * self._committed[unit] > self._caps[unit] else "too small"
        return Halt("budget", f"the {name} budget is {state}: with another request at its longest, it needs {enough}")

    @property
    def passed(self) -> bool:
        """Whether the bills alone have reached a limit, so that even what is reserved must not be sent."""
        return any(self.spent(False)[unit] >= self._caps[unit] for unit in self.overruns)

    def reserve(self, ticket: Any, worst: Cost) -> None:
        self._held[ticket] = worst
        self._commit(worst, FREE)

    def settle(self, ticket: Any, cost: Cost | None) -> None:
        """End a reservation. A request with no known cost may have been billed, and counts at its worst."""
        worst = self._held.pop(ticket, None)
        if worst is None:
            return
        self._commit(cost or FREE, worst)
        if cost != FREE:
            self._untried = False
        if cost is None:
            self._lost = [*map(add, self._lost, worst)]
        elif cost.tokens > worst.tokens or cost.picodollars > worst.picodollars:
            for unit in self._caps:
                if cost[unit] > worst[unit]:
                    self.overruns[unit] = self.overruns.get(unit, Overrun()).after(worst[unit], cost[unit])

    def _commit(self, cost: Cost, refund: Cost) -> None:
        committed = self._committed
        committed[0] += cost.tokens - refund.tokens
        committed[1] += cost.picodollars - refund.picodollars
        committed[2] += cost.requests - refund.requests

    def admit(self, ticket: tuple[str, int], worst: Cost) -> bool | None:
        """Reserve for one of several holders. False if the budget is spent; None while refunds are still due."""
        if self._held and self._untried:  # one bill shows whether reservations hold, before many rest on them
            return None
        if not (self._empty or self.lacks(worst)):
            self.reserve(ticket, worst)
            return True
        self._empty |= not self._held
        return False if self._empty else None

    def abandon(self, holder: str) -> None:
        for ticket in [ticket for ticket in self._held if ticket[0] == holder]:
            self.settle(ticket, None)

    def unanswered(self) -> list[int]:
        """The worst case of the requests that were lost, or are in flight."""
        return [lost + sum(cost[unit] for cost in self._held.values()) for unit, lost in enumerate(self._lost)]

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
                cost = Cost.billed(reply, model.price)
                return reply
            except Exception as error:
                cost = None if isinstance(error, TransientError) and error.billed else FREE
                raise
            finally:
                await self._ledger("settle", ticket, cost)
