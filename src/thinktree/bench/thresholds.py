"""What a threshold on agreement buys: in the rows that are kept, and with a second model for the rest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from thinktree import stats
from thinktree.core.records import Record
from thinktree.stats import Moments

THRESHOLDS = (0.0, 0.4, 0.5, 0.6, 0.75, 0.9, 1.0)
COSTS = ("tokens", "usd", "seconds")
TRUSTED = 0.95  # the accuracy that the kept rows should reach
NEGLIGIBLE = 0.01  # of accuracy


def is_kept(run: Record, below: float) -> bool:
    """Whether `solve` would return this answer without asking the second model."""
    if run.get("answer") is None:
        return False
    return run.get("status") == "solved" or run.get("agreement") is None or run["agreement"] >= below


def escalated(run: Record, second: Record, below: float) -> Record:
    """The run whose answer `solve` would return."""
    return run if is_kept(run, below) or second.get("answer") is None else second


class Thresholds:
    """Of one arm. `second` is the name of the same arm on the second model, if there is one."""

    def __init__(self, second: str | None) -> None:
        self._second, self._has_agreement = second, False
        self._sums: dict[float, defaultdict[str, Moments]] = {below: defaultdict(Moments) for below in THRESHOLDS}

    def add(self, own: Sequence[Record], runs: Mapping[str, Sequence[Record]]) -> None:
        """One problem. Its first seed alone counts, so that the rows are independent."""
        run, second = own[0], runs[self._second][0] if self._second and self._second in runs else None
        self._has_agreement |= run.get("agreement") is not None
        for below, sums in self._sums.items():
            kept = is_kept(run, below)
            sums["kept"].add(kept)
            if kept:
                sums["right"].add(run["correct"])
            if second:
                sums["escalated"].add(escalated(run, second, below)["correct"])
                for cost in COSTS:
                    sums[cost].add((run.get(cost) or 0) + (0 if kept else second.get(cost) or 0))

    def record(self) -> Record | None:
        points: list[Record] = []
        for below, sums in self._sums.items() if self._has_agreement else ():
            if not points or sums["kept"].mean != points[-1]["kept"]:
                point = {
                    "below": below,
                    "kept": sums["kept"].mean,
                    "accuracy": stats.rate(sums["right"]) if sums["right"].n else None,
                }
                if "escalated" in sums:
                    point["escalated"] = {"accuracy": stats.rate(sums["escalated"])} | {c: sums[c].mean for c in COSTS}
                points.append(point)
        return {"points": points, "recommended": self._recommended(points)} if points else None

    def _recommended(self, points: Sequence[Record]) -> float:
        """The lowest that comes as near as matters to the best; with one model, the best needs be no more than 95%."""
        rates = {p["below"]: rate["value"] for p in points if (rate := p.get("escalated", p)["accuracy"])}
        enough = max(rates.values(), default=0) - NEGLIGIBLE
        return float(
            min(
                (below for below in rates if rates[below] >= (enough if self._second else min(enough, TRUSTED))),
                default=0,
            )
        )
