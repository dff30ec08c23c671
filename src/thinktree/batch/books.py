"""What has been spent on an output, under whatever options."""

from collections.abc import Collection, Sequence

from thinktree.batch.progress import ProgressFile
from thinktree.core.model import Model
from thinktree.runtime.budget import PICO, Cost


class Books:
    def __init__(self, progress: ProgressFile, models: Collection[Model]) -> None:
        self._progress = progress
        self._tokens, self._picodollars, self._requests, self._unpriced = progress.get("spent")
        self._priced = all(model.price for model in models)
        # Tokens that were bought at an unknown price count against a cap in dollars at the highest that is known now.
        either_way = ((self._unpriced, 0), (0, self._unpriced))
        costs = [Cost.of(prompt, reply, model.price) for model in models for prompt, reply in either_way]
        self._allowance = max(cost.picodollars for cost in costs)

    @property
    def spent(self) -> Cost:
        """What earlier calls took of the total."""
        return Cost(self._tokens, self._picodollars + self._allowance, self._requests)

    def save(self, spent: Sequence[int]) -> None:
        tokens, picodollars, requests = spent
        unpriced = self._unpriced + (0 if self._priced else tokens - self._tokens)
        self._progress.put("spent", [tokens, picodollars - self._allowance, requests, unpriced])

    def usd(self, picodollars: int) -> float | None:
        """None if any price is unknown."""
        return picodollars / PICO if self._priced and not self._unpriced else None
