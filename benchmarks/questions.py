"""Does search pay on ordinary questions? Stop it at any time: the same command goes on where it was.

    python benchmarks/questions.py gsm8k --data FOLDER --rows 200 --arms greedy default
    python benchmarks/questions.py gsm8k          # only print the table of what has been measured

Each run's outcome is a line of benchmarks/outcomes/SET.csv, which is kept in git: a set takes hours on two cores,
and need not be measured on one machine. Delete an arm's lines when its method or its prompts change.
"""

import argparse
import asyncio
import contextlib
import csv
import json
import os
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import shop
from scipy import stats

import thinktree
from thinktree.core.answers import same_answer
from thinktree.tasks.code import Code

MODEL = "local:HuggingFaceTB/SmolLM3-3B"
SMALL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
OUTCOMES = Path(__file__).parent / "outcomes"
COLUMNS = ("row", "arm", "right", "written", "read", "agreed")  # the last is the agreement, in percent
FILES = {
    "gsm8k-train": "gsm8k_train.jsonl",
    "gsm8k": "gsm8k_test.jsonl",
    "math": "math_qwen_answers.jsonl",
    "humaneval": "humaneval.jsonl",
}
ARMS = {
    "greedy": {"method": "cot", "temperature": 0},
    "default": {},
    "small": {"model": SMALL},
    "escalating": {"model": SMALL, "escalate_to": MODEL},  # for --seconds: its accuracy follows from the two above
    "token-tree": {"method": "token-tree"},
    "rounds": {"method": "guarded-vote", "samples": 8, "branch": 1},  # one sample at a time, until one passes
    "vote": {"method": "self-consistency", "samples": 8},
    "best-of": {"method": "best-of-n", "branch": 8},
}
CACHE_MB = 6000  # room for the prompts of many problems at a time
CUT = ("vote", "best-of")  # each smaller number of samples is cut from the one set


@contextlib.contextmanager
def opened(name, folder):
    """A set's problems and targets, and the options that it needs."""
    if name == "shop":
        with shop.opened() as (rows, tool):
            yield rows, {"tools": [tool]}
    else:
        yield problems(name, folder), {"task": "code"} if name == "humaneval" else {}


def problems(name, folder):
    rows = [json.loads(line) for line in (folder / FILES[name]).read_text(encoding="utf-8").splitlines()]
    if name == "humaneval":
        return [(row["prompt"], f"{row['test']}\ncheck({row['entry_point']})") for row in rows]
    return list(dict.fromkeys((r.get("question") or r["problem"], r.get("target") or r["answer"]) for r in rows))


async def measure(task, problem, target, arm, store, most):
    """For each arm that the run shows: whether it is right, the tokens written and read, and the agreement."""
    options = {"model": MODEL, "seed": 0, "store": store, "cache_mb": CACHE_MB} | task | ARMS[arm]
    sizes = range(most, 0, -1) if arm in CUT else [None]
    found = {}
    for size in sizes:  # the largest first: the others find its samples in the store
        result = await thinktree.asolve(
            problem, **options | ({"samples" if arm == "vote" else "branch": size} if size else {})
        )
        answer, usage = result.answer or "", result.usage
        right = (
            Code().grade(problem, answer, target)["correct"] if "task" in task else same_answer(answer, target, problem)
        )
        costs = usage.completion_tokens, usage.prompt_tokens
        found[f"{arm} {size}" if size else arm] = int(right), *costs, int(100 * (result.agreement or 0))
    return found


async def run(arguments, file):
    done, places = read(file), asyncio.Semaphore(arguments.parallel)

    async def one(row, problem, target):
        async with places:
            for arm in arguments.arms:
                if row not in done[f"{arm} 1" if arm in CUT else arm]:
                    found = await measure(task, problem, target, arm, arguments.store, arguments.samples)
                    with file.open("a", newline="") as out:
                        csv.writer(out, lineterminator="\n").writerows(
                            [row, name, *rest] for name, rest in found.items()
                        )

    with opened(arguments.set, arguments.data) as (rows, task):
        await asyncio.gather(*(one(row, *each) for row, each in enumerate(rows[: arguments.rows], 1)))


def clock(arguments, arm):
    """With nothing stored. The model is loaded first, by a problem that does not count."""

    async def timed(rows, options):
        places = asyncio.Semaphore(arguments.parallel)

        async def one(problem):
            async with places:
                return (await thinktree.asolve(problem, **options)).usage

        await one("What is 1 + 1?")
        began, used = time.monotonic(), await asyncio.gather(*(one(problem) for problem, _ in rows))
        each, written = [usage.seconds for usage in used], fmean(usage.completion_tokens for usage in used)
        print(f"{arm}: {(time.monotonic() - began) / len(rows):.1f} s a problem, for {written:.0f} written tokens")
        print(f"  {len(rows)} rows, {arguments.parallel} at a time, of {min(each):.0f} to {max(each):.0f} s each")

    with opened(arguments.set, arguments.data) as (rows, task):
        options = {"model": MODEL, "seed": 0, "store": False, "cache_mb": CACHE_MB} | task | ARMS[arm]
        asyncio.run(timed(rows[: arguments.rows], options))


def read(file):
    if not file.exists():
        file.write_text(",".join(COLUMNS) + "\n")
    arms = defaultdict(dict)
    for line in csv.DictReader(file.read_text().splitlines()):
        arms[line["arm"]][int(line["row"])] = [int(line[name]) for name in COLUMNS[2:]]
    return arms


def share(outcomes):
    low, high = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return f"{100 * fmean(outcomes):.1f} ({100 * low:.0f} to {100 * high:.0f})"


def gain(first, second):
    """In points, paired, with the interval of Bonett and Price (2012)."""
    pairs = Counter(first[row][0] - second[row][0] for row in first)
    won, lost, size = (pairs[1] + 1) / (len(first) + 2), (pairs[-1] + 1) / (len(first) + 2), len(first) + 2
    reach = 1.96 * ((won + lost - (won - lost) ** 2) / size) ** 0.5
    points = (pairs[1] - pairs[-1]) / len(first), won - lost - reach, won - lost + reach
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * each for each in points))


def report(arms, last, plot):
    """A table for each set of rows that some arm has reached, of all the arms that have them."""
    arms = {name: {row: own[row] for row in own if row <= (last or row)} for name, own in sorted(arms.items())}
    arms = {name: rows for name, rows in arms.items() if rows}
    for rows in sorted({frozenset(rows) for rows in arms.values()}, key=len):
        shown = {name: {row: own[row] for row in rows} for name, own in arms.items() if rows <= own.keys()}
        bases = [name for name in ("greedy", "default") if name in shown]
        print(f"\n| {len(rows)} rows | % right |", *(f"Against {name} |" for name in bases), "Written | Read |")
        print("|---" * (4 + len(bases)) + "|")
        for name, own in shown.items():
            right, written, read, _ = zip(*own.values(), strict=True)
            gains = (f"{'' if base == name else gain(own, shown[base])} |" for base in bases)
            print(f"| {name} | {share(right)} |", *gains, f"{fmean(written):.0f} | {fmean(read):.0f} |")
        if plot and len(shown) == len(arms):
            draw({name: own for name, own in shown.items() if name != "small"}, plot)
    for name in arms.keys() & {"default", "small"}:
        for words, agreed in (("all paths agreed", True), ("they did not", False)):
            if right := [row[0] for row in arms[name].values() if (row[3] == 100) == agreed]:
                print(f"{name}, where {words}: {share(right)}% right, on {len(right)} of {len(arms[name])} rows")
    if "small" in arms and arms["small"].keys() <= arms.get("default", {}).keys():
        escalation(arms["small"], arms["default"])


def escalation(small, large):
    """As `bench` works it out: a row takes the larger model's answer where the smaller one's paths agree too little."""
    print(f"\n| {len(small)} rows | % right | Against the 3B | % asked of the 3B | Written by the 1.7B | By the 3B |")
    print("|---" * 6 + "|")
    for below in (0, 50, 75, 100):
        asked = {row for row, own in small.items() if own[3] < below}
        chosen = {row: (large if row in asked else small)[row] for row in small}
        costs = 100 * len(asked), sum(own[1] for own in small.values()), sum(large[row][1] for row in asked)
        cells = share([own[0] for own in chosen.values()]), gain(chosen, large)
        print(f"| below {below}%", *cells, *(f"{each / len(small):.0f}" for each in costs), sep=" | ", end=" |\n")


def draw(arms, file):
    from matplotlib.figure import Figure

    points = {name: [fmean(each) for each in zip(*own.values(), strict=True)] for name, own in arms.items()}
    axes = Figure((6.4, 3.8), layout="constrained").subplots()
    curve = [point for name, point in points.items() if name.startswith(CUT)]
    axes.plot([p[1] for p in curve], [100 * p[0] for p in curve], "o-", color="gray", label="a vote of 1 to 8 chains")
    for name, (right, written, *_) in points.items():
        if not name.startswith(CUT):
            low, high = stats.binomtest(round(right * len(arms[name])), len(arms[name])).proportion_ci(method="wilson")
            reach = [[100 * (right - low)], [100 * (high - right)]]
            axes.errorbar(
                written,
                100 * right,
                reach,
                fmt="o",
                capsize=3,
                label=name.replace("default", "cross-check (the default)"),
            )
    axes.set(xlabel="Tokens written for a problem", ylabel="% right, with 95% intervals", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    axes.figure.savefig(file, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=[*FILES, "shop"])
    parser.add_argument("--data", type=Path, help=f"a folder with {', '.join(FILES.values())}")
    parser.add_argument("--rows", type=int, help="only the first ones")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["greedy", "default"])
    parser.add_argument("--samples", type=int, default=8, help="of the largest vote")
    parser.add_argument("--seconds", action="store_true", help="time the arms instead, which needs an idle machine")
    parser.add_argument("--parallel", type=int, default=12, help="problems at a time")
    parser.add_argument("--store", type=os.path.abspath, default=".cache/questions.db")
    parser.add_argument("--outcomes", type=Path, default=OUTCOMES)
    parser.add_argument("--plot", type=Path, help="a picture to write, of accuracy against tokens")
    arguments = parser.parse_args()
    file = arguments.outcomes.resolve() / f"{arguments.set}.csv"
    if arguments.seconds:
        for arm in arguments.arms:  # each in a new process, or it would find the others' tokens in the model's cache
            with ProcessPoolExecutor(1) as process:
                process.submit(clock, arguments, arm).result()
        return
    if arguments.data:
        asyncio.run(run(arguments, file))
    report(read(file), arguments.rows, arguments.plot)


if __name__ == "__main__":
    main()
