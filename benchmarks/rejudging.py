"""Does `tout-beam --adaptive` keep its accuracy on fewer of a real judge's verdicts? No model is called.

    python benchmarks/rejudging.py game24_gpt4_search.jsonl [FIRST_PUZZLE]

The log of Yao et al. gives each state the sum of three verdicts, from which they can be told but for their order.
Each seed deals them in another order, the same for every arm.
"""

import itertools
import json
import random
import sys
from pathlib import Path
from statistics import fmean

from thinktree import Score, solve, stats
from thinktree.runtime.parts import TemperatureBatch
from thinktree.searches.uncertain import UncertainBeam
from thinktree.tasks.game24 import Game24

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.gpt4_replay import Recording

SEEDS = 10
WEIGHTS = {"sure": 20, "likely": 1, "impossible": 0.001}  # of the paper's code. A verdict that it cannot read is 0
VERDICTS = {
    round(sum(WEIGHTS[label] for label in labels), 3): [Game24.labels[label] for label in labels] + [0.0] * (3 - read)
    for read in range(4)
    for labels in itertools.combinations_with_replacement(WEIGHTS, read)
}


class TiesOnly(UncertainBeam):
    """The leanest of seven rules on the first 25 puzzles. A state judged impossible is never judged again."""

    async def judge(self, run, nodes):
        temperatures = self.temperatures(run)
        taken = dict.fromkeys(nodes, 0)
        doubtful = list(nodes)
        while doubtful and not run.done:
            for node in doubtful:
                await run.judge([node], TemperatureBatch([temperatures[taken[node]]], temperatures))
                taken[node] += 1
            values = sorted((node.value for node in nodes), reverse=True)
            if len(values) <= self.width or not 0 < values[self.width] == values[self.width - 1]:
                return
            doubtful = [node for node in nodes if node.value == values[self.width] and taken[node] < self.samples]


PAPER = "All three verdicts, by the paper's rule"
ARMS = {
    PAPER: {"samples": 3},
    "Two verdicts": {"samples": 2},
    "One verdict": {"samples": 1},
    "`--adaptive`": {"samples": 3, "adaptive": True},
    "One verdict, and more for ties at the cut": {"method": TiesOnly, "samples": 3},
}


class Dealt(Recording):
    """Gives a state's recorded verdicts one by one."""

    def __init__(self, record, seed):
        super().__init__(record)
        self.left = {}
        for state, value in self.values.items():
            self.left[state] = random.Random(f"{seed} {state}").sample(VERDICTS[round(60 * value, 3)], 3)

    async def score(self, run, nodes, temperatures):
        self.judgments += len(nodes) * len(temperatures)
        return [Score.of([self.left[node.shown].pop() for _ in temperatures]) for node in nodes]


def play(record, options):
    """The share of seeds that solve the puzzle, and their mean number of verdicts."""
    wins, verdicts = [], []
    for seed in range(SEEDS):
        log = Dealt(record, seed)
        parts = {"task": "game24", "method": "tout-beam", "proposer": log, "judge": log, "model": lambda _: ""}
        result = solve(record["problem"], width=5, seed=seed, store=False, **parts | options)
        wins.append(result.status == "solved")
        verdicts.append(log.judgments)
    return fmean(wins), fmean(verdicts)


def main(path, first=1):
    records = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()][int(first) - 1 :]
    results = {name: [play(record, options) for record in records] for name, options in ARMS.items()}
    most = fmean(verdicts for _, verdicts in results[PAPER])
    print(f"| {len(records)} puzzles | % solved | Paired difference | Verdicts a puzzle |\n|---|---|---|---|")
    for name, own in results.items():
        gaps = stats.Moments()
        for (share, _), (theirs, _) in zip(own, results[PAPER], strict=True):
            gaps.add(share - theirs)
        gap = {part: 100 * value for part, value in stats.difference(gaps).items()}
        told = "" if name == PAPER else "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**gap)
        solved, verdicts = map(fmean, zip(*own, strict=True))
        print(f"| {name} | {100 * solved:.1f} | {told} | {verdicts:.0f} ({verdicts / most:.0%}) |")


if __name__ == "__main__":
    main(*sys.argv[1:])
