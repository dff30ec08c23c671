"""Is `confidence` calibrated? It runs no model: it reads the recorded outcomes.

    python benchmarks/confidence.py --data FOLDER

The weights are fitted on the odd rows of gsm8k.csv. The table shows only other rows.

An outcome holds a run's agreement, not its paths. So each path that disagreed is taken to have an answer of its own,
and the default search to have had the fewest paths that give its agreement, with both ways among the winners.
"""

import argparse
import csv
import itertools
import json
import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import ways
from questions import OUTCOMES, share

from thinktree.core.answers import Ballots
from thinktree.runtime.confidence import FITTED, Weights, chance
from thinktree.searches.cross_check import _decided, _ranked

BANDS = {"below 0.6": 0, "0.6 to 0.8": 0.6, "0.8 to 0.95": 0.8, "0.95 up": 0.95}
GRID = (1.5, 2, 2.5, 3), (0.1, 0.15, 0.2, 0.3, 0.5), (0, 0.25, 0.5, 1, 2)
MOST_PATHS = 8


def recorded(name, arm, keep=lambda row: True):
    """For each run: its answer's votes, each rival's, whether both ways gave it, and whether it is right."""
    for line in csv.DictReader((OUTCOMES / f"{name}.csv").read_text().splitlines()):
        if line["arm"] == arm and keep(int(line["row"])) and (counts := tally(arm, int(line["agreed"]))):
            votes, paths = counts
            both_ways = name != "shop" and arm in ("default", "small") and votes > 1  # with a tool, all are chains
            yield votes, [1] * (paths - votes), both_ways, int(line["right"])


def tally(arm, agreed):
    """The votes and the paths that give an agreement. None for a search that recorded no agreement."""
    if arm in ("greedy", "vote 1"):
        return 1, 1
    sizes = range(int(arm.split()[1]), 1, -1) if arm.startswith("vote") else range(2, MOST_PATHS)
    fitting = (
        (votes, paths) for paths in sizes for votes in range(1, paths + 1) if int(100 * (votes / paths)) == agreed
    )
    return next(fitting, None)


def replayed():
    """The default search on training rows, whose every path was recorded."""
    for row in ways.read().values():
        paths = []
        for names in ways.ORDERS[-1].split():
            paths += [row[name] for name in names.split("+") if name in row]
            finished = [path for path in paths if path.vote]
            if _decided(finished):
                break
        if finished:
            own, *others = _ranked(finished)
            rivals = [len(each) for each in others] + [1] * (len(paths) - len(finished))
            yield len(own), rivals, len({path.author for path in own}) > 1, int(own[0].right)


def gpt3(folder):
    """A vote among the four solutions of each problem."""
    solutions = defaultdict(list)
    for line in (folder / "gsm8k_gpt3_answers.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        solutions[row["problem"]].append(row)
    for problem, rows in solutions.items():
        ballots = Ballots(problem)
        cast = [ballots.cast(row["answer"].rpartition("A: ")[2]) for row in rows]
        (winner, votes), *others = Counter(cast).most_common()
        yield votes, [count for _, count in others], False, int(rows[cast.index(winner)]["correct"])


def called(runs, weights=FITTED):
    return [(chance(votes, rivals, both_ways=both, weights=weights), right) for votes, rivals, both, right in runs]


def fit():
    """The weights of the grid with the least log loss."""
    arms = ["default", "greedy", *(f"vote {size}" for size in range(1, MOST_PATHS + 1))]
    runs = [run for arm in arms for run in recorded("gsm8k", arm, lambda row: row % 2)]

    def loss(weights):
        return -sum(math.log(said if right else 1 - said) for said, right in called(runs, weights))

    return min(itertools.starmap(Weights, itertools.product(*GRID)), key=loss)


def cells(runs):
    bands = defaultdict(list)
    for said, right in called(runs):
        band = [name for name, least in BANDS.items() if said >= least][-1]
        bands[band].append((said, right))
    for name in BANDS:
        said, right = zip(*bands[name], strict=True) if bands[name] else ((), ())
        yield f"{100 * fmean(said):.0f}: {share(right)}, n={len(right)}" if right else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with gsm8k_gpt3_answers.jsonl")
    folder = parser.parse_args().data

    def even(row):
        return row % 2 == 0

    sets = {
        "GSM8K, the default": recorded("gsm8k", "default", even),
        "GSM8K, one chain": recorded("gsm8k", "greedy", even),
        "GSM8K, a vote of 2": recorded("gsm8k", "vote 2", even),
        "GSM8K, a vote of 4": recorded("gsm8k", "vote 4", even),
        "GSM8K, a vote of 8": recorded("gsm8k", "vote 8", even),
        "GSM8K's training rows, the default": replayed(),
        "MATH, the default": recorded("math", "default"),
        "The shop's tool, the default": recorded("shop", "default"),
        "GSM8K, the default on the 1.7B": recorded("gsm8k", "small"),
    }
    if folder:
        sets["GSM8K, a vote of 4 by GPT-3"] = gpt3(folder)
    print(f"Fitted: {fit()}\nIn use: {FITTED}\n")
    print(f"| Confidence | {' | '.join(BANDS)} |\n" + "|---" * (len(BANDS) + 1) + "|")
    for name, runs in sets.items():
        print(f"| {name} | {' | '.join(cells(runs))} |")


if __name__ == "__main__":
    main()
