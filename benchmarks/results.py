"""The tables of docs/results.md for code and the papers' tasks. Stop it at any time: it goes on where it was.

    python benchmarks/results.py --out results                  # every part, cheapest and most useful first
    python benchmarks/results.py --out results controls game24  # only these

Each bench leaves its report in OUT/NAME, and its tables in OUT/NAME.txt. All share one store, so no sample is bought
twice. Defaults are chosen in the tune-* parts, on rows that no other part reports.
"""

import argparse
import json
import re
import shlex
import sys
from fractions import Fraction
from pathlib import Path

from thinktree.bench import diagnosis, read_report, tables
from thinktree.bench.summary import Tally
from thinktree.cli import main as thinktree
from thinktree.core.errors import Illegal
from thinktree.core.tree import Score, Tree
from thinktree.tasks.game24 import Game24, Hand

DEFAULT = "local:HuggingFaceTB/SmolLM3-3B"
MEDIUM = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"  # for the widest table
SERVED = "llamacpp:smollm3"  # the default model, behind llama-server
FILES = {
    "game24": "game24.csv",
    "crossword": "crosswords.json",
    "writing": "writing.txt",
    "humaneval": "humaneval.jsonl",
}
TASKS = {"humaneval": "code"}

BASELINES = ["cot", "self-consistency"]
WIDTHS = (1, 3, 5)
TOUT = [f"tout-beam spread={a} use_uncertainty={b}" for a in ("false", "true") for b in ("false", "true")]
MCTS = "mcts steps=11 backup=mean"
LIKE_BEAM_5 = ["dfs steps=11", MCTS, "tout-dfs steps=11"]  # they extend as many states as it does
REPAIRS = "beam width=1 depth=2"  # four programs, then four repairs of the best
UNSTEERED = ["--own-words=0"]
WIDE = ["--no-match", "--parallel=12", "--cache-mb=4000"]  # enough problems at once to fill every pass

# A part is a set, its rows, a model, the methods, and further options.
PARTS = {
    "gpt4": None,
    "controls": (
        "game24",
        "901-1000",
        TINY,  # never called
        [f"beam proposer=legal judge=oracle width={width}" for width in WIDTHS],
        [f"--seed={seed}" for seed in range(5)],
    ),
    "mcts": (
        "game24",
        "901-1000",
        TINY,  # never called
        [f"mcts steps=11 backup={rule} judge={judge}" for judge in ("oracle", "random") for rule in ("max", "mean")],
        ["--no-match"],
    ),
    "humaneval": (
        "humaneval",
        "1-60",
        MEDIUM,
        [*BASELINES, "best-of-n", REPAIRS, "self-consistency samples=13"],  # the last costs what the tree does
        ["--no-match"],
    ),
    "tune-humaneval": ("humaneval", "61-72", MEDIUM, [*BASELINES, "best-of-n", REPAIRS], ["--no-match"]),
    "tune-game24": ("game24", "1001-1025", TINY, [*BASELINES, "beam", *LIKE_BEAM_5, "tout-beam"], ["--no-match"]),
    "game24": (
        "game24",
        "901-1000",
        TINY,
        [
            *("io", *BASELINES, "guarded-vote", "best-of-n", "refine depth=3"),
            *(f"beam width={width}" for width in WIDTHS),
            *LIKE_BEAM_5,
            *TOUT,
            *(f"tout-beam samples={m}" for m in (5, 10, 50, 100)),
        ],
        ["--no-match"],
    ),
    "game24-untrained": ("game24", "901-1000", DEFAULT, ["io", "cot", "beam proposer=likeliest"], WIDE),
    "tune-crosswords": ("crossword", "102-122:5", DEFAULT, ["io", "cot", "dfs"], ["--no-match"]),
    "crosswords": (
        "crossword",
        "1-96:5",
        DEFAULT,
        ["io", "cot", "dfs", "dfs prune=false", "dfs backtrack=false"],
        ["--no-match"],
    ),
    "crosswords-server": (
        "crossword",
        "1-16:5",
        SERVED,
        ["io", "cot", "dfs steps=10"],
        ["--proposer=list", "--no-match", "--parallel=1", "--price=0,0", "--timeout=900"],
    ),
    "tune-writing": ("writing", "98-100", MEDIUM, ["io", "cot", "beam branch=3 samples=1"], UNSTEERED),
    "writing": ("writing", "1-20", DEFAULT, ["io", "cot", "beam"], WIDE),
}


def recorded_search(file):
    """GPT-4's logged beam searches, rebuilt as trees just as they were, through the bench's own diagnosis."""
    tally, task = Tally(), Game24()
    for line in file.read_text(encoding="utf-8").splitlines():
        log = json.loads(line)
        tree = _rebuilt(log, task)
        right = {each["answer"]: each["correct"] for each in log["final"]}
        # The log goes on from illegal steps, which lead nowhere. Its fourth step only writes the equation.
        sound = {node for node in tree if node.depth < 4 and all(above.fate != "illegal" for above in node.lineage)}
        good = {node: task.oracle(node.state) > 0 for node in tree if node in sound}
        good |= {node: right[node.answer] for node in tree if node.answer}
        outcome = diagnosis.census(tree, good) | {"correct": log["final"][0]["correct"], "any": any(right.values())}
        outcome["nodes"] = sum(node.depth < 4 for node in tree)
        tally.add([outcome | ({} if outcome["correct"] else diagnosis.failure(tree, good, False)._asdict())])
    return tally.record({"method": "beam"}, 1)


def _rebuilt(log, task):
    tree = Tree()
    root = tree.add(None, log["problem"])
    root.state = task.start(log["problem"])
    kept, final = {"": root}, {each["answer"] for each in log["final"]}
    for step in log["steps"]:
        parents, kept = kept, {}
        for parent in parents.values():
            tree.log("expand", parent)
        for path, value in zip(step["candidates"], step["values"], strict=True):
            above = max((text for text in parents if path.startswith(text)), key=len)
            node = tree.add(parents[above], path[len(above) :].strip())
            node.score, node.state = Score(value / 60), _stated(node.thought)
            node.fate = "kept" if path in step["kept"] and kept.setdefault(path, node) is node else "pruned"
            if step is log["steps"][-1]:
                node.answer = path if path in final else None
            elif not _legal(task, node):
                node.fate = "illegal"
    return tree


def _stated(thought):
    """The numbers that a step says are left. Decimals stand for the simple fractions that they round."""
    try:
        words = re.search(r"left: ([^)]*)", thought)[1].split()
        numbers = sorted(Fraction(word.rstrip(".,")).limit_denominator(30) for word in words)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return Hand(tuple(numbers), tuple(map(str, numbers)), 24)


def _legal(task, node):
    """Whether a step follows from the numbers before it. If so, the node gets their exact values."""
    try:
        hand = task.step(node.parent.state, node.thought).state if node.parent.state and node.state else None
    except Illegal:
        return False
    if not hand or len(hand.numbers) != len(node.state.numbers):
        return False
    if any(abs(exact - said) >= 0.1 for exact, said in zip(hand.numbers, node.state.numbers, strict=True)):
        return False
    node.state = hand
    return True


def gpt4(arguments):
    file = arguments.data and arguments.data / "game24_gpt4_search.jsonl"
    if not file or not file.exists():
        return "Skipped: this part needs game24_gpt4_search.jsonl in the folder that --data names."
    arm = recorded_search(file)
    shown = ("accuracy", "any_of_b", "failures", "failures_by_step", "pruned_on_a_tie", "illegal")
    return json.dumps({name: arm[name] for name in shown} | {"auc_by_step": arm["judge"]["auc_by_step"]}, indent=2)


def measure(part, arguments):
    name, rows, model, methods, options = PARTS[part]
    if model == SERVED:
        if not arguments.base_url:
            print(skipped := f"Skipped: {part} needs the address of a llama-server as --base-url.")
            return skipped
        options = [f"--base-url={arguments.base_url}", *options]
    if arguments.smoke:
        rows = rows.partition("-")[0]
        options = [*options[:3], "--budget-requests=3", "--answer-tokens=24"]
        lists_moves = name == "game24" and not any("proposer=likeliest" in method for method in methods)
        if not lists_moves:  # else no model writes a step
            options.append("--step-tokens=12")
    data = arguments.data / FILES[name] if arguments.data else {"crossword": "crosswords"}.get(name, name)
    line = ["bench", f"--task={TASKS.get(name, name)}", f"--data={data}", f"--rows={rows}"]
    line += [f"--model={arguments.model or model}", *(f"--method={method}" for method in methods), *options]
    line += [f"--out={arguments.out / part}", f"--store={arguments.out / 'store.db'}"]
    print("$ thinktree", shlex.join(line), flush=True)
    if code := thinktree(line):
        sys.exit(code)
    return f"$ thinktree {shlex.join(line)}\n\n{tables.as_text(read_report(arguments.out / part).summary)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--data", type=Path, help=f"a folder with {', '.join(FILES.values())}; else they are downloaded"
    )
    parser.add_argument("--model", help="in place of each part's own")
    parser.add_argument("--base-url", help="of the llama-server that crosswords-server asks")
    parser.add_argument("--smoke", action="store_true", help="one row and a few tokens a run: a test, not a result")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}: choose from {', '.join(PARTS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        text = measure(part, arguments) if PARTS[part] else gpt4(arguments)
        (arguments.out / f"{part}.txt").write_text(text + "\n", encoding="utf-8")
        if not PARTS[part]:
            print(text)


if __name__ == "__main__":
    main()
