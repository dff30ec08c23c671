"""How a training stands."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Report:
    kind: str  # judge or proposer
    out: str
    task: str
    options: dict[str, Any]  # all that were in force
    data: dict[str, Any]  # where the labels came from, and how they were split
    steps: int = 0
    epochs: float = 0.0
    tokens: int = 0  # computed in training steps
    seconds: float = 0.0  # of training and validation, resumed parts included
    done: float = 0.0  # the share of the time or of the epochs that is spent, whichever is more
    curve: list[dict[str, Any]] = field(default_factory=list)  # one point for each validation; the first is untrained
    best: dict[str, Any] = field(default_factory=dict)  # the point whose weights the folder holds

    @property
    def measure(self) -> str:
        """What is measured on the held-out states."""
        return "auc" if self.kind == "judge" else "likelihood"

    def merit(self, point: dict[str, Any]) -> float:
        """A search also meets states that all problems share, so where there are any, errors on them count too."""
        if "auc_shared" not in point:
            return float(point[self.measure])
        return 1 - math.sqrt((1 - point["auc"]) * max(1 - point["auc_shared"], 0.01))
