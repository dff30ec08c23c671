"""What a search may cost, and what it did."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from thinktree.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on a whole search. With none set, the limit is 2,000,000 tokens."""

    tokens: int | None = None
    usd: float | None = None
    requests: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit is not None and not (isinstance(limit, int | float) and 0 <= limit < math.inf):
                raise InputError(f"The budget's {name} must be a finite number, 0 or more, not {limit!r}.")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Budget":
        """The budget of a run with these settings."""
        return cls(**{unit: settings.get(f"budget_{unit}") for unit in vars(cls())}).or_default()

    def or_default(self) -> "Budget":
        return Budget(tokens=2_000_000) if self == Budget() else self

    def overspent(self, tokens: int, usd: float | None) -> dict[str, float] | None:
        """How far a bill is past each limit that it passed."""
        bills = {"tokens": (tokens, self.tokens), "usd": (usd, self.usd)}
        return {
            unit: bill - cap for unit, (bill, cap) in bills.items() if cap is not None and bill and bill > cap
        } or None


@dataclass(kw_only=True, slots=True)
class Usage:
    """Every answered request's whole prompt and replies, as a server would count them."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    usd: float | None = 0.0  # None if a model's price is unknown
    seconds: float = 0.0
    estimated: bool = False  # a model did not count its tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def add(self, prompt_tokens: int, completion_tokens: int, usd: float | None, estimated: bool) -> None:
        self.requests += 1
        self.prompt_tokens += prompt_tokens
        self.completion_tokens += completion_tokens
        self.usd = None if usd is None or self.usd is None else self.usd + usd
        self.estimated |= estimated
