"""Keeps a run inside its budget: reserve the worst case, then spend."""

import math
from typing import NamedTuple

from thinktree.core.model import Price
from thinktree.core.usage import Budget

RETRY_MARGIN = 20  # one part in this many is kept for lost attempts, so that a retry does not change the tree
_PICO = 10**12


class Cost(NamedTuple):
    """Whole numbers, so that a sum does not depend on the order of its terms."""

    tokens: int = 0
    picodollars: int = 0
    requests: int = 0

    @classmethod
    def of(cls, prompt_tokens: int, completion_tokens: int, price: Price | None) -> "Cost":
        money = math.ceil(price.of(prompt_tokens, completion_tokens) * _PICO) if price else 0
        return cls(prompt_tokens + completion_tokens, money, 1)


FREE = Cost()


class Ledger:
    def __init__(self, budget: Budget) -> None:
        limits = (budget.tokens, None if budget.usd is None else budget.usd * _PICO, budget.requests)
        self._caps = {unit: int(limit) for unit, limit in enumerate(limits) if limit is not None}
        self._committed = dict.fromkeys(self._caps, 0)  # spent, or reserved by requests in flight
        self._lost = dict.fromkeys(self._caps, 0)  # the worst case of attempts that may have been billed

    def lacks(self, cost: Cost, hold: Cost = FREE) -> str | None:
        """The limit that paying `cost`, with `hold` left over, would pass."""
        for unit, cap in self._caps.items():
            if self._committed[unit] + cost[unit] + hold[unit] + max(self._lost[unit], cap // RETRY_MARGIN) > cap:
                return ("token", "dollar", "request")[unit]
        return None

    def settle(self, reserved: Cost, spent: Cost) -> None:
        for unit in self._caps:
            self._committed[unit] += spent[unit] - reserved[unit]

    def reserve(self, cost: Cost) -> None:
        self.settle(FREE, cost)

    def lose(self, reserved: Cost) -> None:
        for unit in self._caps:
            self._committed[unit] -= reserved[unit]
            self._lost[unit] += reserved[unit]
