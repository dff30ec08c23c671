"""The one path to a model: each request passes the budget, then the store, then the model."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from thinktree.core.errors import ContextError, InputError, ModelError, TransientError
from thinktree.core.model import Request, Sample
from thinktree.core.tree import Call, Tree
from thinktree.core.usage import Budget, Usage
from thinktree.runtime.budget import FREE, Cost, Ledger
from thinktree.runtime.clock import LAST_SHARE, Clock, Halt, out_of
from thinktree.runtime.journal import Bought, Journal
from thinktree.runtime.sampler import Ask, Completion, Sampler, digest

log = logging.getLogger("thinktree")

SEARCH_SHARE = 0.75  # of a time limit, while the rest is held back to finish an answer
GRACE_SECONDS = 3.0  # after a fatal error, for replies that are already paid for to arrive


@dataclass(slots=True)
class _Order:
    """Samples `first` to `first + n - 1` of one ask."""

    slot: int
    ask: Ask
    request: Request
    key: str
    prompt_tokens: int  # at most
    first: int
    n: int
    sent: int = 0  # samples asked for in this round
    bought: Bought | None = None


class Gateway:
    """Serves one wave at a time, admitting its requests in order, so a tree never depends on which reply came first."""

    def __init__(self, budget: Budget, journal: Journal, tree: Tree, scope: str) -> None:
        self.ledger, self.clock = Ledger(budget), Clock(budget.seconds)
        self.usage = Usage()  # stored samples count as if they were bought
        self.paid = Usage()  # what was really bought
        self.lost_requests = 0  # may have been billed, but gave no reply
        self.asked = False
        self._journal, self._tree = journal, tree
        self._scope = digest(scope)
        self._affinity = int(self._scope[:7], 16)
        self._drawn: Counter[str] = Counter()
        self._flying: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()

    async def load(self, sampler: Sampler) -> None:
        self.asked = True
        if not sampler.loaded and not self.clock.halt:
            sampler.loaded = True
            with self.clock.paused():
                try:
                    await self.clock.gather([sampler.model.load()])
                except (ModelError, InputError) as error:
                    self._fail(error)

    async def ask(self, sampler: Sampler, role: str, asks: Sequence[Ask], hold: Cost = FREE) -> list[list[Completion]]:
        """The completions of each ask, leaving `hold` unspent. Fewer, or none, once the run has halted."""
        results: list[list[Completion]] = [[] for _ in asks]
        async with self._turn:
            orders = [self._order(sampler, role, slot, ask) for slot, ask in enumerate(asks) if ask.n]
            while orders and not self.clock.halt:
                orders = [part for order in orders for part in _split(order, sampler.max_samples)]
                await self._round(sampler, orders, hold, divisible=role == "attempt")
                orders = self._collect(sampler, role, orders, results)
        return results

    def _order(self, sampler: Sampler, role: str, slot: int, ask: Ask) -> _Order:
        request = sampler.request(ask)
        key = sampler.key(self._scope, role, request)
        first = self._drawn[key]
        self._drawn[key] += ask.n
        tokens, context = sampler.model.count(request), sampler.model.context
        if context and sampler.model.embedded and sampler.loaded and not request.continuations:
            if tokens >= context:
                self._fail(ContextError(
                    f"A prompt of {tokens:,} tokens does not fit the {context:,}-token context of "
                    f"{sampler.model.name}. Shorten the problem, lower --depth, or use a model with a longer context."
                ))  # fmt: skip
            request = request._replace(max_tokens=max(1, min(request.max_tokens, context - tokens)))
        return _Order(slot, ask, request, key, tokens, first, ask.n)

    async def _round(self, sampler: Sampler, orders: list[_Order], hold: Cost, divisible: bool) -> None:
        clock, flying, share = self.clock, self._flying, LAST_SHARE if hold is FREE else SEARCH_SHARE
        try:
            for order in orders:
                n, worst = order.n, _worst(sampler, order, order.n)

                def decided(worst: Cost = worst) -> bool:  # only with every refund in is a budget spent
                    has_room = len(flying) < sampler.model.concurrency and not self.ledger.lacks(worst, hold)
                    return has_room or not flying or clock.halt is not None

                if clock.left(share) == 0 or not await clock.wait(decided, share) or clock.halt:
                    break
                while (limit := self.ledger.lacks(worst, hold)) and divisible and n > 1:
                    n -= 1
                    worst = _worst(sampler, order, n)
                if limit:
                    clock.stop(out_of(limit))
                    break
                self.ledger.reserve(worst)
                order.sent = n
                if stored := self._journal.recall(order.key, order.first, n):
                    self._settle(sampler, order, worst, stored)
                else:
                    flying.add(asyncio.create_task(self._buy(sampler, order, worst)))
            await clock.wait(lambda: not flying or bool(clock.halt and clock.halt.error), share)
            if flying and clock.halt and clock.halt.error:
                await asyncio.wait(flying, timeout=min(GRACE_SECONDS, clock.left() or GRACE_SECONDS))
        finally:
            for task in flying:
                task.cancel()
            if flying:
                await asyncio.wait(flying)
                flying.clear()

    async def _buy(self, sampler: Sampler, order: _Order, worst: Cost) -> None:
        base = int(order.key[:7], 16)
        request = order.request._replace(
            seeds=tuple(range(base + order.first, base + order.first + order.sent)),
            affinity=self._affinity + (order.ask.about[0].subtree if order.ask.about else 0),
        )
        try:
            if bought := await self._attempts(sampler, request, worst):
                self._journal.remember(order.key, order.first, bought)
                self._settle(sampler, order, worst, bought)
                _count(self.paid, sampler, bought)
        except Exception as error:
            self._fail(error)
        finally:
            self._flying.discard(asyncio.current_task())
            self.clock.changed.set()

    async def _attempts(self, sampler: Sampler, request: Request, worst: Cost) -> Bought | None:
        """None if the budget cannot cover another attempt just now: the order then waits for the next round."""
        failures: Counter[int] = Counter()  # by kind, as told by the patience that each kind deserves
        while True:
            started = time.monotonic()
            try:
                reply = await sampler.model.complete(request)
            except asyncio.CancelledError:
                self._lose(sampler, worst)
                raise
            except TransientError as error:
                failures[error.tries] += 1
                tries = failures[error.tries]
                if error.billed:
                    self._lose(sampler, worst)
                if tries >= error.tries:
                    raise ModelError(f"{error} Gave up after {tries} attempts.") from None
                if error.billed:
                    if self.ledger.lacks(worst):
                        return None
                    self.ledger.reserve(worst)
                wait = min(0.1 * 1.6**tries, 5) * random.uniform(0.5, 1) if error.wait is None else error.wait
                if tries == 3 or wait > 5:  # a single hiccup is not news
                    log.warning("%s Trying again%s.", error, f" in {wait:.0f} s" if wait > 5 else "")
                await asyncio.sleep(wait)
                if self.clock.halt and self.clock.halt.error:
                    return None
            else:
                samples = reply.samples[: len(request.seeds)] or (Sample(""),)
                if samples is not reply.samples:
                    reply = reply._replace(samples=samples)
                return Bought(reply, len(samples) < len(request.seeds), time.monotonic() - started)

    def _lose(self, sampler: Sampler, worst: Cost) -> None:
        self.ledger.lose(worst)
        self.lost_requests += not sampler.model.embedded

    def _settle(self, sampler: Sampler, order: _Order, worst: Cost, bought: Bought) -> None:
        self.ledger.settle(worst, sampler.cost(bought.reply.prompt_tokens, bought.reply.completion_tokens))
        order.bought = bought

    def _collect(
        self, sampler: Sampler, role: str, orders: list[_Order], results: list[list[Completion]]
    ) -> list[_Order]:
        """Record a round's replies in the order asked, and return what is still owed."""
        owed, starved = [], []
        for order in orders:
            if not order.bought:
                owed.append(order)
                continue
            samples, call = order.bought.reply.samples, self._record(sampler, role, order, order.bought)
            if order.bought.short:
                sampler.max_samples = min(sampler.max_samples, len(samples))
            if sampler.starved(order.request, samples):
                starved.append(order)
                continue
            results[order.slot] += [sampler.read(order.ask.prompt, sample, call) for sample in samples]
            if len(samples) < order.n:
                owed.append(replace(order, first=order.first + len(samples), n=order.n - len(samples), bought=None))
        if starved:
            sampler.make_room_to_think()
            return [self._order(sampler, role, order.slot, order.ask._replace(n=order.n)) for order in starved + owed]
        return owed

    def _record(self, sampler: Sampler, role: str, order: _Order, bought: Bought) -> int:
        request, reply, calls = order.request, bought.reply, self._tree.calls
        messages = request.messages + (({"role": "assistant", "content": request.prefill},) if request.prefill else ())
        usd = _count(self.usage, sampler, bought)
        calls.append(
            Call(role, order.key, messages, request.temperature, reply.samples, *reply[1:3], usd, bought.seconds)
        )
        if role == "judge":
            for node in order.ask.about:
                node.calls.append(len(calls) - 1)
        return len(calls) - 1

    def _fail(self, error: Exception) -> None:
        self.clock.stop(Halt("error", str(error), error))


def _split(order: _Order, most: int) -> list[_Order]:
    if order.n <= most:
        return [order]
    return [replace(order, first=order.first + at, n=min(most, order.n - at)) for at in range(0, order.n, most)]


def _worst(sampler: Sampler, order: _Order, n: int) -> Cost:
    return sampler.cost(order.prompt_tokens, n * order.request.max_tokens)


def _count(usage: Usage, sampler: Sampler, bought: Bought) -> float | None:
    reply, price = bought.reply, sampler.model.price
    usd = price.of(reply.prompt_tokens, reply.completion_tokens) if price else None
    usage.add(reply.prompt_tokens, reply.completion_tokens, usd, reply.estimated)
    return usd
