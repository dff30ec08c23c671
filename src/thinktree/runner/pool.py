"""Spreads items over workers, a few at a time on each. It knows nothing of what the work is."""

import asyncio
import collections
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(eq=False)
class WorkerHandle:
    name: str
    do: Callable[[Any], Awaitable[Any]]
    busy: int = 0  # items in flight


class _Attempt(NamedTuple):
    item: Any
    number: int


class Pool:
    def __init__(self, workers: list[WorkerHandle], parallel: int) -> None:
        """Each worker has up to `parallel` items at a time."""
        self.workers = workers
        self._parallel = parallel

    async def map(self, items: Iterable[Any]) -> AsyncGenerator[tuple[Any, Any], None]:
        """Each item with its result, once, in the order that they finish. An item is drawn only when there is room."""
        fresh = (_Attempt(item, 1) for item in items)
        retries = collections.deque[_Attempt]()
        in_flight: dict[asyncio.Future[Any], tuple[WorkerHandle, _Attempt]] = {}
        try:
            while True:
                while worker := self._free_worker():
                    attempt = retries.popleft() if retries else next(fresh, None)
                    if attempt is None:
                        break
                    worker.busy += 1
                    in_flight[asyncio.ensure_future(worker.do(attempt.item))] = worker, attempt
                if not in_flight:
                    return
                finished, _ = await asyncio.wait(in_flight, return_when=asyncio.FIRST_COMPLETED)
                for future in finished:
                    worker, attempt = in_flight.pop(future)
                    worker.busy -= 1
                    error = future.exception()
                    if error is None:
                        yield attempt.item, future.result()
                    else:
                        await self.recover(worker, error, attempt.number)
                        retries.append(_Attempt(attempt.item, attempt.number + 1))
        finally:
            for future in in_flight:
                future.cancel()
            await asyncio.gather(*in_flight, return_exceptions=True)

    async def recover(self, worker: WorkerHandle, error: BaseException, attempt: int) -> None:
        """Return to have the item tried again. A worker in this process cannot die, so its errors are raised."""
        raise error

    def _free_worker(self) -> WorkerHandle | None:
        least_busy = min(self.workers, key=lambda worker: worker.busy)
        return least_busy if least_busy.busy < self._parallel else None
