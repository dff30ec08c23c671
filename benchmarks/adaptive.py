"""Adaptive sampling against a fixed number of judgments, under a simulated noisy judge. It shows logic, not quality.

python benchmarks/adaptive.py game24.csv [FIRST_RANK LAST_RANK [SEEDS]]
"""

import math
import random
import statistics
import sys
from pathlib import Path

from thinktree import Judge, Score, solve
from thinktree.data import read_rows


class Noisy(Judge):
    """Says yes or no, with a chance that mixes the truth and a bias of its own for each state."""

    def __init__(self, seed):
        self.seed, self.judgments = seed, 0

    async def score(self, run, nodes, temperatures):
        self.judgments += len(nodes) * len(temperatures)
        chances = [self.chance(run, node) for node in nodes]
        return [Score.of([float(run.random.random() < chance) for _ in temperatures]) for chance in chances]

    def chance(self, run, node):
        bias = random.Random(f"{self.seed} {node.shown}").gauss(0, 1)
        return 1 / (1 + math.exp(1.5 - 2 * run.task.oracle(node.state) - bias))


def play(problem, seed, **options):
    judge = Noisy(seed)
    options |= {"task": "game24", "method": "tout-beam", "proposer": "legal", "width": 5, "store": False}
    return solve(problem, judge=judge, seed=seed, **options).status == "solved", judge.judgments


if __name__ == "__main__":
    first, last, seeds = [*map(int, sys.argv[2:]), *(901, 1000, 10)[len(sys.argv) - 2 :]]
    games = [
        (row.problem, seed) for row in list(read_rows(Path(sys.argv[1])))[first - 1 : last] for seed in range(seeds)
    ]
    arms = {"m = 20": {"samples": 20}, "m = 6": {"samples": 6}, "adaptive": {"samples": 20, "adaptive": True}}
    results = {
        name: list(zip(*(play(*game, **options) for game in games), strict=True)) for name, options in arms.items()
    }
    for name, (wins, judgments) in results.items():
        gaps = [win - base for win, base in zip(wins, results["m = 20"][0], strict=True)]
        print(
            f"{name:9} {statistics.mean(wins):.1%} of {len(games)} solved, {statistics.mean(gaps):+.1%} ± "
            f"{1.96 * statistics.stdev(gaps) / len(gaps) ** 0.5:.1%} from m = 20; {statistics.mean(judgments):.0f} "
            f"judgments a puzzle ({sum(judgments) / sum(results['m = 20'][1]):.0%})"
        )
