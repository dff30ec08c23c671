"""Intervals from running sums. The unit is the problem: its seeds are not independent, so they are averaged first."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist

from thinktree.core.records import Record

ALPHA = 0.05
BINS = 10


@dataclass(slots=True)
class Moments:
    """Of one value for each problem."""

    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    sizes: float = 0.0  # the sum without signs

    def add(self, value: float) -> None:
        self.n += 1
        self.total += value
        self.squares += value * value
        self.sizes += abs(value)

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.n - self.mean**2)


def rate(shares: Moments, seeds: int = 1) -> Record:
    """Wilson's interval. Further seeds add to the sample size only as far as they disagree within a problem."""
    p, z = shares.mean, _z(ALPHA)
    spread = p * (1 - p)
    n = shares.n * (spread / max(shares.variance, spread / seeds) if spread > 0 else 1)
    centre, reach = p + z * z / (2 * n), z * math.sqrt(spread / n + z * z / (4 * n * n))
    return _interval(p, max(0.0, (centre - reach) / (1 + z * z / n)), min(1.0, (centre + reach) / (1 + z * z / n)))


def difference(gaps: Moments, alpha: float = ALPHA) -> Record:
    """Of two paired rates, by Bonett and Price, widened so that it leaves out 0 only if the exact test agrees."""
    padded = Moments(gaps.n + 2, gaps.total, gaps.squares + 2)
    reach = _z(alpha) * math.sqrt(padded.variance / padded.n)
    low = min(padded.mean - reach, _exact_low(gaps, gaps.total, alpha))
    high = max(padded.mean + reach, -_exact_low(gaps, -gaps.total, alpha))
    return _interval(gaps.mean, max(-1.0, low), min(1.0, high))


def _exact_low(gaps: Moments, lead: float, alpha: float) -> float:
    """Clopper and Pearson's bound on the share of wins among the problems that differ: McNemar's exact test.

    Gaps of unequal sizes, from seeds or partial scores, count as fewer gaps of one size with the same sums.
    """
    from scipy.special import betaincinv  # type: ignore[import-untyped, unused-ignore]

    if not gaps.squares:
        return 0.0
    size = gaps.squares / gaps.sizes
    wins = (gaps.sizes + lead) / 2 / size
    losses = (gaps.sizes - lead) / 2 / size
    share = float(betaincinv(wins, losses + 1, alpha / 2)) if wins > 0 else 0.0
    return (2 * share - 1) * gaps.sizes / gaps.n


def rows_needed(gaps: Moments, least: float, alpha: float = ALPHA) -> int:
    """The problems that would show, four times in five, the difference seen so far, or else one of `least`."""
    padded = Moments(gaps.n + 2, gaps.total, gaps.squares + 2)
    rows = (_z(alpha) + NormalDist().inv_cdf(0.8)) ** 2 * padded.variance / max(abs(padded.mean), least) ** 2
    return 10 * math.ceil(max(rows, 1.5 * gaps.n) / 10)


def average(values: Moments) -> Record:
    """Student's interval, for a quantity that cannot be negative. One problem gives none."""
    from scipy.special import stdtrit  # type: ignore[import-untyped, unused-ignore]

    if values.n < 2:
        return {"value": values.mean, "low": None, "high": None}
    reach = float(stdtrit(values.n - 1, 1 - ALPHA / 2)) * math.sqrt(values.variance / (values.n - 1))
    return _interval(values.mean, max(0.0, values.mean - reach), values.mean + reach)


def auc(judged: Counter[tuple[float, bool]]) -> float | None:
    """The chance that a good state scores above a bad one, a tie counting half."""
    wins, good, bad = 0.0, 0, 0
    for value in sorted({value for value, _ in judged}):
        wins += judged[value, True] * (bad + judged[value, False] / 2)
        good, bad = good + judged[value, True], bad + judged[value, False]
    return wins / (good * bad) if good and bad else None


def calibration(judged: Counter[tuple[float, bool]]) -> tuple[list[Record], float | None]:
    """The mean score and the share of good states in each tenth of the scale, and the mean gap between the two."""
    sums = [[0.0, 0.0, 0.0] for _ in range(BINS)]
    for (value, good), times in judged.items():
        for at, amount in enumerate((1, value, good)):
            sums[min(int(value * BINS), BINS - 1)][at] += amount * times
    bins = [{"states": int(n), "score": score / n, "good": good / n} for n, score, good in sums if n]
    return bins, sum(abs(score - good) for _, score, good in sums) / judged.total() if bins else None


def _z(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha / 2)


def _interval(value: float, low: float, high: float) -> Record:
    return {"value": value, "low": min(low, value), "high": max(high, value)}
