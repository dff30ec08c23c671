"""Does a judge's uncertainty say more than its mean, and does TouT gain by it? On Game of 24, with all legal moves.

    python benchmarks/uncertainty.py dropout --data FOLDER --judge FOLDER
    python benchmarks/uncertainty.py verdicts --data FOLDER

    dropout   Monte Carlo dropout on the judge that train.py made: its errors, TouT's ablation, and the sweep of m
    verdicts  verdicts that the default model samples after reasoning, over TouT's range of temperatures

`--data` holds game24.csv. The puzzles are ranks 901-1000, then made-up ones that the judge was not trained on.
"""

import argparse
import asyncio
import dataclasses
import itertools
from pathlib import Path

import numpy as np
from questions import CACHE_MB, MODEL, gain, share
from scipy import special, stats
from train import GAME, MINUTES, TEST_RANKS, auc_interval

import thinktree
from thinktree.config.trained import trained_judge
from thinktree.data import read_rows
from thinktree.judges.trained import Trained
from thinktree.searches.uncertain import UncertainBeam
from thinktree.train.oracle import made_up
from thinktree.train.trainer import PRACTICE_A_MINUTE

SWEEP = (2, 5, 10)  # each draw costs as much as a whole search without dropout
DRAWS = max(SWEEP)
VERDICTS = 8  # of a state
PRACTICE = PRACTICE_A_MINUTE * MINUTES["judge"]  # made-up puzzles that the judge is trained on, by default
BASELINE = "Sampling only: beam, by the mean"


class Remembered:
    """A network that scores a text once, so that every arm gets the same draws."""

    def __init__(self, network):
        self.load, self._network, self._known = network.load, network, {}

    async def rewards(self, texts, draws, seed):
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            rows = await self._network.rewards(new, 0, seed) + await self._network.rewards(new, DRAWS, seed)
            self._known.update(zip(new, zip(*rows, strict=True), strict=True))
        return [[self._known[text][row] for text in texts] for row in range(1, draws + 1) or [0]]


class ExactMean(Trained):
    """TouT's "search only": the draws give the uncertainty, but not the value."""

    async def score(self, run, nodes, temperatures):
        exact, drawn = await super().score(run, nodes, [0]), await super().score(run, nodes, temperatures)
        return [some._replace(value=one.value) for one, some in zip(exact, drawn, strict=True)]


class AsPublished(UncertainBeam):
    def rank(self, node):
        return node.value / ((node.score.variance if node.score else 0) + 1e-12)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FirstSteps(UncertainBeam):
    """Searches nothing: it judges the first steps."""

    pair: bool = False  # only one that can be solved, and one that cannot

    async def search(self, run):
        nodes = [node for node in await run.expand([run.root], 1) if node.alive]
        if self.pair:
            run.random.shuffle(nodes)
            nodes = list({GAME.oracle(node.state): node for node in nodes}.values())
        await run.judge(nodes, self.temperatures(run))
        return run.root


def puzzles(folder, count):
    listed = [row.problem for row in read_rows(folder / "game24.csv")]
    seen = {GAME.start(puzzle) for puzzle in listed + made_up(GAME, PRACTICE, 0)}
    fresh = (one for one in made_up(GAME, 10**4, 1) if (hand := GAME.start(one)) not in seen and GAME.oracle(hand))
    return list(itertools.islice(itertools.chain(listed[TEST_RANKS[0] - 1 : TEST_RANKS[1]], fresh), count))


def solve(puzzle, **options):
    return thinktree.asolve(puzzle, **{"task": "game24", "proposer": "legal", "seed": 0, "store": False} | options)


def errors(results):
    """Prints how far the variance tells right values from wrong ones: alone, and among states of about one mean."""
    groups = [[(n.score.value, GAME.oracle(n.state), n.score.variance) for n in r.tree if n.score] for r in results]
    mean, truth, variance = np.array([state for group in groups for state in group]).T
    print(f"{len(mean):,} states, {truth.sum():.0f} solvable. AUC of the mean: {auc_interval(groups)}")
    bands = np.digitize(mean, np.unique(np.quantile(mean, np.linspace(0, 1, 1 + min(50, len(mean) // 20))[1:-1])))
    rest = np.zeros_like(mean)  # the variance's rank in its band, which the mean then hardly explains
    for band in (bands == each for each in set(bands)):
        rest[band] = stats.rankdata(variance[band]) / (band.sum() + 1)
    wrong = (mean > np.quantile(mean, 1 - truth.mean())) != truth
    ends = np.cumsum([len(group) for group in groups])[:-1]
    for words, pairs in {
        "the variance, for an error": (variance, wrong),
        "the mean's own doubt, for an error": (special.entr(mean) + special.entr(1 - mean), wrong),
        "the variance given the mean, for an error": (rest, wrong),
        "the variance given the mean, for a state that cannot be solved": (rest, 1 - truth),
    }.items():
        print(f"AUC of {words}:", auc_interval([each.tolist() for each in np.split(np.transpose(pairs), ends)]))
    print("Variance: median {:.2g}, 99th percentile {:.2g}".format(*np.quantile(variance, [0.5, 0.99])))


async def dropout(arguments):
    judge, some = trained_judge(arguments.judge), puzzles(arguments.data, arguments.puzzles or 300)
    judge = dataclasses.replace(judge, network=Remembered(judge.network))
    errors([await solve(puzzle, method=FirstSteps(samples=DRAWS), judge=judge) for puzzle in some])
    arms = {
        "Neither: beam, with dropout off": (UncertainBeam, {"samples": 1}, judge),
        BASELINE: (UncertainBeam, {"use_uncertainty": False}, judge),
        "Search only": (UncertainBeam, {}, ExactMean(**vars(judge))),
        **{f"Both, m = {m}": (UncertainBeam, {"samples": m}, judge) for m in SWEEP},
        "Both, by the paper's v/u": (AsPublished, {}, judge),
    }
    for width in (1, 5):
        won = {}
        for name, (method, options, own) in arms.items():
            search = method(width=width, **{"samples": DRAWS} | options)
            runs = [await solve(puzzle, method=search, judge=own) for puzzle in some]
            won[name] = {row: [run.status == "solved"] for row, run in enumerate(runs)}
        print(f"\n| Width {width}, {len(some)} puzzles | % solved | Against sampling only |\n|---|---|---|")
        for name, own in won.items():
            print(f"| {name} | {share([each for (each,) in own.values()])} | {gain(own, won[BASELINE])} |")


async def verdicts(arguments):
    options = {"model": MODEL, "judge": "value", "store": arguments.store, "cache_mb": CACHE_MB}
    some, search = puzzles(arguments.data, arguments.puzzles or 30), FirstSteps(pair=True, samples=VERDICTS)
    for name, reasons in (("The labels' odds, with no reasoning", False), ("Sampled verdicts", True)):
        runs = await asyncio.gather(*(solve(one, method=search, judge_reasoning=reasons, **options) for one in some))
        read = sum(len(node.score.samples) for run in runs for node in run.tree if node.score)
        print(f"\n{name}: {sum(run.usage.completion_tokens for run in runs):,} tokens written, {read} verdicts read")
        errors(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("dropout", "verdicts"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--judge", help="a folder")
    parser.add_argument("--puzzles", type=int, help="300 for dropout, and 30 for verdicts")
    parser.add_argument("--store", default=".cache/uncertainty.db")
    arguments = parser.parse_args()
    asyncio.run({"dropout": dropout, "verdicts": verdicts}[arguments.part](arguments))


if __name__ == "__main__":
    main()
