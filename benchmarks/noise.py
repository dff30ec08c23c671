"""Which search to pick: a simulation, with no language model. Four searches get equal requests under a noisy judge.

python benchmarks/noise.py [METHOD ...]

A problem is 4 steps, each with 6 moves of which 2 are right. The proposer draws moves at random, one a request. The
judge takes one request a state, and sees whether it is right through Gaussian noise. A rule confirms a right answer.
Each search gets the options that did best on other problems than those reported. It takes about 15 minutes.
"""

import itertools
import math
import random
import sys
from statistics import NormalDist

from scipy.stats import binomtest

from thinktree import Ask, Budget, Judge, Model, Prompt, Reply, Sample, Score, Task, solve

DEPTH, MOVES, RIGHT, REQUESTS = 4, 6, 2, 60
TUNING, REPORTED = range(200), range(1000, 2000)
AUCS = (0.95, 0.8, 0.65, 0.5)
GRIDS = {
    "beam": {"width": (1, 2, 3, 4), "branch": (2, 3, 4, 6, 10)},
    "mcts": {"branch": (2, 3, 4, 6), "exploration": (0, 0.3, 0.7), "width": (1, 2), "steps": (1000,)},
    "ab-mcts": {"branch": (1, 2, 3, 4, 6), "width": (1, 2, 4), "steps": (1000,)},
    "particles": {"width": (2, 3, 4, 6, 8, 9, 10), "branch": (1, 3, 6), "trust": (1,)},
}


def is_right(path):
    return all(move in random.Random(repr(path[:at])).sample(range(MOVES), RIGHT) for at, move in enumerate(path) if at)


class Maze(Task):
    max_depth = DEPTH

    def start(self, problem):
        return (int(problem),)

    def step(self, state, thought):
        return (*state, int(thought))

    def answer(self, state):
        return " ".join(map(str, state)) if len(state) > DEPTH else None

    def partial_answer(self, state):
        return None  # so that no request is held back to finish a path

    def check(self, problem, answer):
        return is_right(tuple(map(int, answer.split())))

    def sample_prompt(self, node):
        return Prompt(node.shown, 1)


class Dice(Model):
    max_samples = 1

    async def complete(self, request):
        return Reply((Sample(str(random.Random(request.seeds[0]).randrange(MOVES))),), 1, 1)


class Noisy(Judge):
    """Its value is the chance that the state is right, given the noisy signal and even odds before it."""

    def __init__(self, auc):
        self.gap = math.sqrt(2) * NormalDist().inv_cdf(auc) or 1e-3

    async def score(self, run, nodes, temperatures):
        replies = await run.ask("judge", [Ask([node], Prompt(node.shown, 1)) for node in nodes])
        signals = [self.gap * (is_right(node.state) - 0.5) + run.random.gauss() for node in nodes]
        return [
            Score(1 / (1 + math.exp(-self.gap * x))) if paid else None for x, paid in zip(signals, replies, strict=True)
        ]


def play(method, options, auc, problems):
    """How many are solved, and the mean requests."""
    common = {"task": Maze(), "model": Dice(), "judge": Noisy(auc), "budget": Budget(requests=REQUESTS), "store": False}
    results = [solve(str(at), method=method, seed=at, **common, **options) for at in problems]
    return sum(r.status == "solved" for r in results), sum(r.usage.requests for r in results) / len(results)


if __name__ == "__main__":
    print(f"% of {len(REPORTED):,} solved (95% interval) within {REQUESTS} requests; mean requests; options")
    for auc, method in itertools.product(AUCS, sys.argv[1:] or GRIDS):
        grid = GRIDS[method]
        shapes = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        best = max(shapes, key=lambda options: play(method, options, auc, TUNING)[0])
        solved, requests = play(method, best, auc, REPORTED)
        low, high = binomtest(solved, len(REPORTED)).proportion_ci(method="wilson")
        print(
            f"AUC {auc}: {method:9} {solved / len(REPORTED):.0%} ({low:.0%}-{high:.0%}); {requests:.0f}; {best}",
            flush=True,
        )
