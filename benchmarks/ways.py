"""How the order of `cross-check`'s paths was chosen, on GSM8K's training rows.

    python benchmarks/ways.py --data FOLDER    # write each way once for each problem; it resumes
    python benchmarks/ways.py                  # only replay orders of them from benchmarks/outcomes/ways.csv

C is a short chain, L a long one, P a bare program, Q one with comments, and T a branch of C's token tree. A letter
alone is greedy, and a number marks a sample. Those after C, P and Q are written only where no program agrees with C.
"""

import argparse
import asyncio
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

from questions import MODEL, OUTCOMES, problems, share

import thinktree
from thinktree.core.answers import same_answer
from thinktree.runtime.forks import Forks
from thinktree.runtime.parts import Expansion
from thinktree.searches.cross_check import _decided, _ranked
from thinktree.searches.token_tree import LEAST, RIVALS

FILE, ROWS = OUTCOMES / "ways.csv", 150
FURTHER = ("C1", "C2", "C3", "C4", "Q1", "Q2", "L", "L1")
ORDERS = (  # a space parts the rounds
    "C",
    "C+P Q",
    "C+Q C1+C2 C3+C4",
    "C+P Q C1 C2 C3 C4",
    "C+P Q C1+Q1 C2+Q2 C3+C4",
    "C+P Q T1+T2 C1+C2",
    "C+P Q L1+C1 L+C2",
    "C+P Q L1 C1 L C2",
)


class Everything(thinktree.Search):
    async def search(self, run):
        self.nodes, task, root = {}, run.task, run.root
        chain, programs = Expansion([root], whole=True, guarded=True, rivals=RIVALS), task.program_prompts(root)
        ways = {"C": chain, "L": chain._replace(prompt=task.careful_prompt(root))}
        ways |= {name: Expansion([root], prompt=each, program=True) for name, each in zip("PQ", programs, strict=True)}

        async def write(names, branches=()):
            wave = {name: ways[name[0]]._replace(temperature=None if name[1:] else 0) for name in names}
            wave |= {f"T{n}": chain._replace(temperature=0, after=after) for n, (_, after) in enumerate(branches, 1)}
            self.nodes |= {name: some[0] for name, some in zip(wave, await run.grow([*wave.values()]), strict=True)}

        await write("CPQ")
        if (first := self.nodes["C"]).answer is None or first.vote not in (self.nodes[name].vote for name in "PQ"):
            (forks := Forks(LEAST)).note(first, first.tokens)
            await write(FURTHER, forks.take(2))
        return root


async def measure(folder, done):
    places = asyncio.Semaphore(14)

    async def one(row, problem, target):
        async with places:
            result = await thinktree.asolve(problem, method=(search := Everything()), model=MODEL, seed=0, store=False)
        votes = list(dict.fromkeys(node.vote for node in search.nodes.values()))
        with FILE.open("a") as out:
            for name, node in search.nodes.items():
                vote = "" if node.answer is None else votes.index(node.vote)
                right, call = same_answer(node.answer or "", target, problem), result.tree.calls[node.calls[0]]
                print(row, name, vote, int(right), call.completion_tokens, sep=",", file=out)

    rows = enumerate(problems("gsm8k-train", folder)[:ROWS], 1)
    await asyncio.gather(*(one(row, *each) for row, each in rows if row not in done))


def read():
    if not FILE.exists():
        FILE.write_text("row,way,vote,right,written\n")
    rows = defaultdict(dict)
    for line in csv.DictReader(FILE.read_text().splitlines()):
        author = "program" if line["way"][0] in "PQ" else "chain"
        rows[int(line["row"])][line["way"]] = SimpleNamespace(**line, author=author, prose=False, check=None)
    return rows


def replay(ways, order):
    """Whether the search would have been right, and the tokens that it would have written."""
    paths = []
    for names in order.split():
        paths += [ways[name] for name in names.split("+") if name in ways]
        if _decided(finished := [path for path in paths if path.vote]):
            break
    return int(bool(finished) and _ranked(finished)[0][0].right), sum(int(path.written) for path in paths)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with gsm8k_train.jsonl")
    if folder := parser.parse_args().data:
        asyncio.run(measure(folder, read()))
    print("| Order | % right | Written |\n|---|---|---|")
    for order in ORDERS:
        right, written = zip(*(replay(ways, order) for ways in read().values()), strict=True)
        print(f"| {order} | {share(right)} | {fmean(written):.0f} |")


if __name__ == "__main__":
    main()
