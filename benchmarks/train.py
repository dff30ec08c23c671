"""The figures of docs/training.md. Stop it at any time: the same command goes on.

    python benchmarks/train.py --data FOLDER --out FOLDER [PART ...]

    judge     Game of 24 with every legal move listed: a trained judge beside two controls that use no model
    speed     seconds a judgment: that judge against the papers' prompted one, on the same base model
    words     word problems, no oracle: a judge trained on graded solutions; re-ranking beside majority voting
    proposer  the model writes its own moves, before and after training; and how many of the legal moves those are
    table     MCToT's table, with the trained proposer: three judges by five searches

`--data` holds game24.csv (the Tree of Thoughts puzzles) and gsm8k_gpt3_answers.jsonl (GSM8K's example solutions, as
rows of problem, target, answer and correct). Ranks 901-1000 and their three-number states are never trained on.
"""

import argparse
import asyncio
import functools
import itertools
import json
import os
import platform
import random
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from scipy.stats import binomtest

import thinktree
from thinktree.bench.arms import ExactAfterFirst
from thinktree.config.trained import trained_judge
from thinktree.core.answers import Ballots
from thinktree.data import read_rows
from thinktree.judges.trained import written
from thinktree.tasks.game24 import Game24
from thinktree.tasks.reason import Reason
from thinktree.train import card, labels, train_judge, train_proposer
from thinktree.train.measures import auc
from thinktree.train.options import SMALL_MODEL

GAME, TEST_RANKS = Game24(), (901, 1000)
PROMPTED = {"judge": "value", "judge_reasoning": True, "samples": 3}
MINUTES = {"judge": 56, "words": 12, "proposer": 30}
MOVES = (("sample", 5), ("likeliest", 5), ("likeliest", 8), ("likeliest", 12))  # asked for at a state
PROPOSER = {"rate": 1e-3, "batch_tokens": 576, "dropout": 0}  # one core takes few steps, so each must count
WORDS_LAYERS = 8  # fewer than all 30, to see more solutions in the time
CONTROL_SEEDS, AT_ONCE = 10, 6


class Timed(thinktree.Search):
    """Times the judging of one wave, after a first judgment has loaded the model and cached its prompt."""

    def __init__(self, states):
        self.states = states

    async def search(self, run):
        first, *wave = await run.expand([run.root], 1)
        await run.judge([first])
        wave, began = wave[: self.states], time.perf_counter()
        await run.judge(wave)
        self.seconds = (time.perf_counter() - began) / len(wave)
        return run.root


class AtRandom(thinktree.Proposer):
    """A control with no model: as many legal moves as are asked for."""

    listing = True

    async def propose(self, run, wanted):
        moves = [(GAME.moves(node.state), n) for node, n in wanted]
        return [[thinktree.Thought(move) for move in run.random.sample(some, min(n, len(some)))] for some, n in moves]


class Bench:
    def __init__(self, arguments):
        self.arguments, self.out, self.model = arguments, arguments.out, arguments.model
        self.out.mkdir(parents=True, exist_ok=True)
        self.csv = arguments.data / "game24.csv"
        self.puzzles = [row.problem for row in read_rows(self.csv)][TEST_RANKS[0] - 1 : TEST_RANKS[1]]
        self.puzzles = self.puzzles[: arguments.puzzles]
        self.log = self.out / "results.jsonl"
        self.known = dict(map(json.loads, self.log.read_text().splitlines())) if self.log.exists() else {}

    def once(self, key, work):
        """A result, computed only if no earlier call has."""
        if key not in self.known:
            self.known[key] = work()
            with self.log.open("a") as file:
                file.write(json.dumps([key, self.known[key]]) + "\n")
        return self.known[key]

    def trained(self, name, train, **options):
        """A part's folder. One --out holds one training of each, so its results cannot go stale."""

        def work():
            began, minutes = time.monotonic(), self.arguments.minutes or MINUTES[name]
            report = train(self.out / name, model=self.model, minutes=minutes, **options)
            took = f"The last call took {(time.monotonic() - began) / 60:.1f} minutes, labels and loading included."
            return "\n".join([*card.curve(report), *card.facts(report), took])

        return str(self.out / name), self.once(f"trained {name}", work)

    def game_trained(self, name, train, **options):
        rows = "{}-{}".format(*TEST_RANKS)
        return self.trained(name, train, task="game24", data=self.csv, hold_out_rows=rows, **options)

    def searched(self, name, outcome, seeds=1, **options):
        """The outcome of each run on a test puzzle."""

        async def solve(places, puzzle, seed):
            store = False if options["proposer"] == "legal" else self.out / "store.db"
            settings = {"task": "game24", "model": f"local:{self.model}", "seed": seed, "store": store} | options
            if (key := f"{name}, {puzzle}, {seed}") not in self.known:
                async with places:
                    result = await thinktree.asolve(puzzle, **settings)
                self.once(key, lambda: outcome(result))
            return self.known[key]

        async def solve_all():
            places = asyncio.Semaphore(AT_ONCE)
            return await asyncio.gather(*(solve(places, one, seed) for one in self.puzzles for seed in range(seeds)))

        return asyncio.run(solve_all())

    def solved(self, name, seeds=1, **options):
        """The share of the test puzzles that a search solves, with its 95% interval (Wilson's, over puzzles)."""
        wins = self.searched(name, lambda result: result.status == "solved", seeds, **options)
        return share(sum(wins) / seeds, len(self.puzzles))

    def judge(self):
        folder, account = self.game_trained("judge", train_judge)
        print(account)
        levels = [[labels.start(GAME, puzzle) for puzzle in self.puzzles]]
        for name in ("three numbers, never trained on", "two numbers, not held out"):
            children = (labels.move(GAME, state, move) for state in levels[-1] for move in GAME.moves(state.task_state))
            levels.append(list({state.key: state for state in children}.values()))
            scores = self.once(f"{name}, {len(self.puzzles)}", lambda: rewards(folder, [s.texts for s in levels[-1]]))
            truth = [GAME.oracle(state.task_state) for state in levels[-1]]
            pairs = [[pair] for pair in zip(scores, truth, strict=True)]
            print(f"AUC, {name}: {auc_interval(pairs)}; {len(truth):,} states, {sum(truth):.0f} solvable")
        judges = {"trained": (folder, 1), "random, then exact": (ExactAfterFirst(), CONTROL_SEEDS)}
        print(f"Solved of {len(self.puzzles)}, legal moves listed, at width 1 / 3 / 5:")
        for name, (judge, seeds) in (judges | {"random": ("random", CONTROL_SEEDS)}).items():
            cells = [self.solved(f"legal {name} {w}", seeds, proposer="legal", judge=judge, width=w) for w in (1, 3, 5)]
            print(f"  {name:<20}", " / ".join(cells))

    def speed(self):
        folder, _ = self.game_trained("judge", train_judge)

        def seconds(puzzle, options):
            search, model = Timed(self.arguments.wave), f"local:{self.model}"
            thinktree.solve(puzzle, task="game24", method=search, model=model, seed=0, store=False, **options)
            return search.seconds

        medians = {}
        for name, options in {"trained": {"judge": folder}, "prompted": PROMPTED}.items():
            times = [
                self.once(f"speed {name}, {puzzle}, {self.arguments.wave}", functools.partial(seconds, puzzle, options))
                for puzzle in self.puzzles[:5]
            ]
            medians[name] = statistics.median(times)
            print(f"{name}: {medians[name]:.4f} s a judgment ({min(times):.4f}-{max(times):.4f}, {len(times)} waves)")
        print(f"The trained judge is {medians['prompted'] / medians['trained']:.0f} times as fast.")

    def words(self):
        data = self.arguments.data / "gsm8k_gpt3_answers.jsonl"
        rows = list(read_rows(data))
        problems = set(list(dict.fromkeys(row.problem for row in rows))[-2 * self.arguments.puzzles :])
        first = next(at for at, row in enumerate(rows, 1) if row.problem in problems)
        assert all(row.problem in problems for row in rows[first - 1 :]), "the file must be in order of problem"
        held = f"{first}-{len(rows)}"
        folder, account = self.trained("words", train_judge, data=data, hold_out_rows=held, layers=WORDS_LAYERS)
        print(account)
        rows = rows[first - 1 :]
        texts = [written(Reason(), "steps", row.problem, [row.text("answer") or ""], None) for row in rows]
        scores = self.once(f"words, {len(rows)}", lambda: rewards(folder, texts))
        groups, ballots = defaultdict(list), functools.cache(Ballots)
        for row, score in zip(rows, scores, strict=True):
            final = (row.text("answer") or "").rpartition("A:")[2]
            groups[row.problem].append((score, row.cells["correct"], ballots(row.problem).cast(final)))
        groups = list(groups.values())
        print(f"AUC on {len(rows)} solutions of {len(groups)} unseen problems:", auc_interval(groups))
        # The file lists weaker writers first, so a tie is split evenly and not given to the first.
        for name, worth in {
            "one solution at random": lambda one, group: 0,
            "majority vote": lambda one, group: Counter(other[2] for other in group)[one[2]],
            "the judge's pick": lambda one, group: one[0],
            "majority vote, ties to the judge": lambda one, group: (sum(o[2] == one[2] for o in group), one[0]),
            "any right (the ceiling)": lambda one, group: one[1],
        }.items():
            wins = 0
            for group in groups:
                top = max(worth(one, group) for one in group)
                wins += statistics.fmean(one[1] for one in group if worth(one, group) == top)
            print(f"  {name:<34}", share(wins, len(groups)))

    def proposer(self):
        judge, _ = self.game_trained("judge", train_judge)
        folder, account = self.game_trained("proposer", train_proposer, **PROPOSER)
        print(account)
        print(f"Solved of {len(self.puzzles)}, by a beam of 5; legal moves proposed at steps 1 / 2 / 3:")
        arms = {
            f"{name}, {way} {moves}": {"proposer": way, "model": f"local:{model}", "branch": moves}
            for (name, model), (way, moves) in itertools.product({"trained": folder, "base": self.model}.items(), MOVES)
        }
        arms |= {f"at random {n}": {"proposer": AtRandom(), "branch": n} for way, n in MOVES if way == "likeliest"}
        for key, options in arms.items():
            wins, covered = zip(*self.searched(key, coverage, judge=judge, width=5, **options), strict=True)
            steps = ([part for run in covered for at, part in run if at == depth] for depth in range(3))
            cells = (f"{statistics.fmean(parts):.0%}" if parts else "-" for parts in steps)
            print(f"  {key:<24}", share(sum(wins), len(wins)), " / ".join(cells))

    def table(self):
        judge, _ = self.game_trained("judge", train_judge)
        folder, _ = self.game_trained("proposer", train_proposer, **PROPOSER)
        judges = {
            "trained": {"judge": judge, "samples": 1},
            "oracle": {"judge": "oracle"},
            # The base model gives its verdict at once: reasoning first would take hours.
            "prompted": {"judge": "value", "judge_reasoning": False, "judge_model": f"local:{self.model}"},
        }
        shapes = {f"beam {n}": {"method": "beam", "width": n, "branch": 5} for n in (1, 3, 5)}
        shapes |= {f"mcts {n}": {"method": "mcts", "branch": n, "steps": 11} for n in (3, 5)}  # a beam of 5 extends 11
        own = {"proposer": "likeliest", "model": f"local:{folder}"}
        print(f"Solved of {len(self.puzzles)}, trained proposer;", " / ".join(shapes))
        for kind, options in judges.items():
            cells = [self.solved(f"{kind} judge, {name}", **own | options | shape) for name, shape in shapes.items()]
            print(f"  {kind:<20}", " / ".join(cells))


def coverage(result):
    """Whether it is solved; and for each state extended, its depth and the share of its legal moves proposed."""
    return result.status == "solved", [
        (node.depth, len({c.shown for c in node.children if c.fate != "illegal"}) / len(GAME.moves(node.state)))
        for node in result.tree
        if node.children and node.state
    ]


def rewards(folder, states):
    """As a search gets them: for each state, the mean reward of its texts."""
    (row,) = asyncio.run(trained_judge(folder).network.rewards([text for texts in states for text in texts], 0, 0))
    flat = iter(row)
    return [statistics.fmean(next(flat) for _ in texts) for texts in states]


def auc_interval(groups):
    """With a 95% bootstrap interval over the groups, each a list of (reward, label, ...)."""

    def measure(some):
        return auc([one[0] for group in some for one in group], [one[1] for group in some for one in group])

    chance = random.Random(0)
    draws = [draw for _ in range(400) if (draw := measure(chance.choices(groups, k=len(groups)))) is not None]
    if len(draws) < 2:
        return "undefined, with labels of one class"
    cuts = statistics.quantiles(draws, n=40, method="inclusive")
    return f"{measure(groups):.3f} ({cuts[0]:.3f}-{cuts[-1]:.3f})"


def share(wins, total):
    interval = binomtest(round(wins), total).proportion_ci(method="wilson")
    return f"{wins / total:.0%} ({interval.low * 100:.0f}-{interval.high * 100:.0f})"


def main():
    parts = ("judge", "speed", "words", "proposer", "table")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them, by default")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="one folder for one --model and --minutes")
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--minutes", type=float, help=f"of each training, in place of {MINUTES}")
    parser.add_argument("--puzzles", type=int, default=100, help="to test on; twice as many word problems")
    parser.add_argument("--wave", type=int, default=12, help="states of a timed wave")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    print(f"{arguments.model} on {platform.machine()}, {os.cpu_count()} cores. Intervals are 95%.")
    bench = Bench(arguments)
    for part in arguments.parts or parts:
        print(f"\n== {part}", flush=True)
        getattr(bench, part)()


if __name__ == "__main__":
    main()
