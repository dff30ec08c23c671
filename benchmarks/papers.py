"""A table of one of the three papers, with the published figures beside ours. The same command goes on where it was.

    python benchmarks/papers.py tot-game24 --model openai:NAME --dry-run
    python benchmarks/papers.py tot-game24 --model openai:NAME --total-usd 50
    python benchmarks/papers.py mctot --trained FOLDER

The settings are the paper's. Any other option goes to `thinktree bench`, and takes the place of the table's own.
"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from thinktree.bench import read_report
from thinktree.cli import main as thinktree


class Table(NamedTuple):
    source: str  # of the published figures
    options: str
    measures: tuple[str, ...]
    rows: list[tuple[str, str, str]]  # the paper's name for each, our arm, and the published figures


GAME24, CROSSWORDS = "--task game24 --data game24 --rows 901-1000", "--task crossword --data crosswords --rows 1-96:5"
GRID = ("letters", "words", "correct", "best visited letters", "best visited words")
JUDGES = {
    "Prompted": ("", (18, 41, 67, 48, 47)),
    "Trained": (" judge={trained} samples=1", (47, 55, 64, 51, 66)),
    "Oracle": (" judge=oracle", (32, 58, 62, 52, 60)),
}
SEARCHES = ("beam width=1", "beam width=3", "beam width=5", "mcts branch=3", "mcts branch=5")
TABLES = {
    "tot-game24": Table(
        "GPT-4, in Yao et al. 2023",
        f"{GAME24} --preset tot",
        ("correct",),
        [
            ("IO", "io", "7.3"),
            ("CoT", "cot", "4.0"),
            ("Self-consistency, 100", "self-consistency", "9.0"),
            ("Refine, 10", "refine", "27"),
            ("Beam 1", "beam width=1", "45"),
            ("Beam 5", "beam width=5", "74"),
            ("IO, best of 100", "io branch=100", "33"),
            ("CoT, best of 100", "best-of-n", "49"),
        ],
    ),
    "tot-crosswords": Table(
        "GPT-4, in Yao et al. 2023",
        f"{CROSSWORDS} --preset tot",
        GRID,
        [
            ("IO", "io", "38.7 / 14 / 0"),
            ("CoT", "cot", "40.6 / 15.6 / 1"),
            ("DFS", "dfs", "78 / 60 / 20 / 82.4 / 67.5"),
            ("Without pruning", "dfs prune=false", "65.4 / 41.5 / 5"),
            ("Without backtracking", "dfs backtrack=false steps=20", "54.6 / 20 / 5"),
        ],
    ),
    "tot-writing": Table(
        "GPT-4, in Yao et al. 2023",
        "--task writing --data writing --preset tot",
        ("coherence", "correct", "wins over io", "wins over cot"),
        [("IO", "io", "6.19"), ("CoT", "cot", "6.93"), ("Refine, 5", "refine", "7.67"), ("Tree", "beam", "7.56")],
    ),
    "mctot": Table(
        "Mixtral-8x7B, in the MCToT report",
        "--task game24 --data game24 --rows 1-100 --preset mctot",
        ("correct",),
        [
            (f"{judge} judge, {search}", search + options, str(figure))
            for judge, (options, figures) in JUDGES.items()
            for search, figure in zip(SEARCHES, figures, strict=True)
        ],
    ),
    "tout-game24": Table(
        "LLaMA-2-70B, in Mo and Xin 2023",
        f"{GAME24} --preset tout",
        ("correct",),
        [
            ("Beam 1", "tout-beam width=1 spread=false use_uncertainty=false", "37"),
            ("TouT 1", "tout-beam width=1", "42"),
            ("Beam 5", "tout-beam spread=false use_uncertainty=false", "56"),
            ("Sampling only", "tout-beam use_uncertainty=false", "60"),
            ("Search only", "tout-beam spread=false", "61"),
            ("TouT 5", "tout-beam", "65"),
            *((f"m = {m}", f"tout-beam samples={m}", str(n)) for m, n in {5: 61, 10: 63, 50: 65, 100: 64}.items()),
        ],
    ),
    "tout-crosswords": Table(
        "LLaMA-2-70B, in Mo and Xin 2023",
        f"{CROSSWORDS} --preset tout",
        GRID,
        [
            ("IO", "io", "29.5 / 10 / 0"),
            ("CoT", "cot", "33.2 / 10.8 / 0"),
            ("DFS", "dfs samples=1", "59 / 48 / 12 / 62.2 / 53.9"),
            ("TouT", "tout-dfs", "61 / 52 / 15 / 64.5 / 58.2"),
        ],
    ),
}


def figure(arm, measure):
    if not (found := arm["accuracy"] if measure == "correct" else arm["measures"].get(measure)):
        return "-"
    scale = 1 if measure == "coherence" else 100
    interval = "" if found["low"] is None else f" ({scale * found['low']:.1f} to {scale * found['high']:.1f})"
    return f"{scale * found['value']:.1f}{interval}"


def main(line=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--out", type=Path, help="papers/TABLE by default; one folder for one model and its options")
    parser.add_argument("--trained", help="the folder of `thinktree train judge`, without which its rows are left out")
    arguments, more = parser.parse_known_args(line)
    table, out = TABLES[arguments.table], arguments.out or Path("papers", arguments.table)
    rows = [row for row in table.rows if arguments.trained or "{trained}" not in row[1]]
    given, words = {word.partition("=")[0] for word in more}, table.options.split()
    line = [word for pair in zip(words[::2], words[1::2], strict=True) if pair[0] not in given for word in pair]
    line += [f"--method={arm.format(trained=shlex.quote(arguments.trained or ''))}" for _, arm, _ in rows]
    if (code := thinktree(["bench", *line, "--no-match", f"--out={out}", *more])) or "--dry-run" in more:
        return code
    report = read_report(out)
    print(f"\n{report.summary['problems']} problems. Ours have 95% intervals; the published are of {table.source}.\n")
    print(f"| {' / '.join(table.measures)} | Ours | Published | Tokens |\n|---|---|---|---|")
    for name, method, published in rows:
        arm = report.arms[method.format(trained=arguments.trained)]
        ours = " / ".join(figure(arm, measure) for measure in table.measures)
        print(f"| {name} | {ours} | {published} | {arm['tokens']['value']:,.0f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
