"""`improve` on real bugs of released packages, with no path given. Stop it at any time: the same command goes on.

    python benchmarks/real_bugs.py --data DATA --tool TOOL --arms locate
    python benchmarks/real_bugs.py --data DATA --tool TOOL --arms default flat mutations --seconds 600
    python benchmarks/real_bugs.py     # only print the tables of what has been measured

TOOL is real_bug.py, which lays a bug out as a project. The checks run the first `python` on PATH, which should have
only `pip install pytest wcwidth whatever`: other plug-ins slow each check. Each outcome is a line of
benchmarks/outcomes/real_bugs.csv, and each diff is saved beside it. funcy and xmltodict are for tuning.

locate          No model: the rank of the faulty function, and whether the first two prompts show the faulty lines
default         improve --check
flat            Whole functions, sampled at the same suspects, and never built on
mutations       No model: single changes at the same suspects
mini-swe-agent  That agent on the same model, in bubblewrap. See real_bugs_agent.py
"""

import argparse
import ast
import asyncio
import contextlib
import csv
import dataclasses
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from bugs import alternatives
from questions import MODEL, OUTCOMES, gain, share

from thinktree import ScriptedModel
from thinktree.improving.proposers import SAMPLES, EditProposer, Rewriting, prompts_for
from thinktree.models.local import LocalModel
from thinktree.runner.job import Job
from thinktree.runtime.lifecycle import lifecycle_of
from thinktree.runtime.parts import Thought
from thinktree.runtime.state import RunState
from thinktree.searches import ab_mcts

ARMS = ("locate", "default", "flat", "mutations", "mini-swe-agent")
TUNING = ("funcy", "xmltodict")
COLUMNS = (
    *("bug", "arm", "budget", "fixed", "candidates", "tokens", "seconds"),
    *("rank", "large_shows", "large_size", "small_shows", "small_size"),
)
ENDLESS = {"patience": 10**6}  # so that only the budget ends a search


class WholeFixes(Rewriting):
    def _samples(self, node, suspect):
        return SAMPLES


class Mutations(EditProposer):
    """Each suspect's mutants, those of its most suspicious lines first."""

    def __init__(self):
        self._left = {}

    async def propose(self, run, wanted):
        prompts = await prompts_for(run, wanted)
        return [self._next(prompts, node) for node, _ in wanted]

    def _next(self, prompts, node):
        for _ in range(1000):
            suspect = prompts.next_suspect(node, "mutations")
            if not suspect:
                break
            if (node, suspect.part) not in self._left:
                self._left[node, suspect.part] = mutants(node.state[suspect.part.path], suspect)
            left = self._left[node, suspect.part]
            if left:
                return [Thought(left.pop()) for _ in left[:8]]
        return []


def mutants(lines, suspect):
    """As diffs, the best last. The changes are those of bugs.py: an operator, a constant, a name, or a line deleted."""
    path, start, end, _ = suspect.part
    tree = ast.parse("\n".join(lines)) if path.endswith(".py") else ast.Module([], [])
    inside = [node for node in ast.walk(tree) if start < getattr(node, "lineno", 0) <= end]
    names = {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names = sorted(names | {node.arg for node in inside if isinstance(node, ast.arg)})
    found = {}
    for node in inside:
        if node.lineno != node.end_lineno:
            continue
        old = lines[node.lineno - 1]
        for text in ["pass"] if isinstance(node, ast.stmt) else changes(node, names):
            new = (old.encode()[: node.col_offset] + text.encode() + old.encode()[node.end_col_offset :]).decode()
            found[f"+++ {path}\n@@ -{node.lineno} @@\n-{old}\n+{new}\n"] = suspect.lines[node.lineno - 1]
    return sorted(found, key=found.get)


def changes(node, names):
    for field, value in ast.iter_fields(node) if isinstance(node, ast.expr) else ():
        for other in alternatives(node, value, names):
            setattr(node, field, other)
            yield ast.unparse(node)
            setattr(node, field, value)


async def improve(check, options, watch):
    options = {"task": "edit", "check": check, "seed": 0} | options
    job = Job.alone(".", options, False, lambda result: watch(job, result))
    try:
        return await job.run()
    finally:
        await job.session.close(loop_ends=False)


async def locate(bug, check):
    """A large model's first two prompts are those of `edit` and `rewrite`. A small one's are the first that differ."""
    job = Job.alone(".", {"task": "edit", "check": check, "model": ScriptedModel([""]), "seed": 0}, False, None)
    root, state = job.tree.root, RunState(job.plan, job.tree, job.gateway)
    with contextlib.closing(lifecycle_of(state)) as lifecycle:
        await lifecycle.prepare(dry=True)
    of_large = state.task.prompts
    large = [
        of_large.edit(root, may_ask=True).text,
        of_large.rewrite(root, of_large.next_suspect(root, "rewrite")).text,
    ]
    of_small = dataclasses.replace(of_large, small=True, continues=True)
    suspects = filter(None, (of_small.next_suspect(root, "lines") for _ in range(20)))
    small = list(dict.fromkeys(of_small.short(root, suspect) for suspect in suspects))
    outcome = {}
    for size, prompts in (("large", large), ("small", small[:2])):
        shown = {line for prompt in prompts for line in lines_shown(prompt, bug["file"])}
        outcome[f"{size}_shows"] = int(shown >= set(bug["lines"]))
        outcome[f"{size}_size"] = max(map(len, prompts), default=0)
    parts = [suspect.part for suspect in of_small.locator.case(root).suspects]
    ranks = [rank for rank, part in enumerate(parts, 1) if (part.path, part.name) == (bug["file"], bug["function"])]
    return outcome | {"rank": min(ranks, default="")}, ""


def lines_shown(prompt, path):
    for first, last in re.findall(rf"(?m)^{re.escape(path)}(?:, lines (\d+) to (\d+))?:\n```", prompt):
        yield from range(int(first or 1), int(last or 10**5) + 1)


class Meter:
    """Tokens that went through the model. The embedded engine reads a shared prompt once, unlike `usage`."""

    def __init__(self, model):
        self._model = model
        self._before = self._computed()

    def _computed(self):
        engine = getattr(self._model, "engine", None)
        return engine.runner.stats.tokens if engine else 0

    def tokens(self, billed):
        return self._computed() - self._before if isinstance(self._model, LocalModel) else billed


async def search(arm, check, model, arguments):
    options = {
        "default": {"model": model},
        "flat": {"model": model, "proposer": WholeFixes(), "depth": 1} | ENDLESS,
        "mutations": {"model": ScriptedModel([""]), "proposer": Mutations(), "depth": 1} | ENDLESS,
    }[arm]
    meter = Meter(options["model"])

    def watch(job, result):
        if (
            arguments.tokens
            and meter.tokens(result.usage.prompt_tokens + result.usage.completion_tokens) >= arguments.tokens
        ):
            job.interrupt()

    budget = {"budget_tokens": 10**9} | ({"budget_seconds": arguments.seconds} if arguments.seconds else {})
    # A search gives up after a few replies that only copy the code. Sampling is to use all its time.
    with mock.patch.object(ab_mcts, "STRIKES", 10**6) if arm == "flat" else contextlib.nullcontext():
        result = await improve(check, options | budget, watch)
    if arguments.verbose:
        for node in result.tree:
            print(f"#{node.id} {node.author} {node.fate} {node.value:.3f} {node.why[:80]}\n{node.thought}")
    tried = sum(bool(node.check) and node.fate != "merged" for node in result.tree)
    tokens = meter.tokens(result.usage.prompt_tokens + result.usage.completion_tokens)
    return {"fixed": int(result.status == "solved"), "candidates": tried, "tokens": tokens}, result.answer or ""


async def run_arm(arm, bug, check, model, arguments):
    if arm == "locate":
        return await locate(bug, check)
    if arm != "mini-swe-agent":
        return await search(arm, check, model, arguments)
    import real_bugs_agent

    return await real_bugs_agent.attempt(check, model, Meter(model), arguments)


async def measure(todo, arguments, file):
    model = arguments.model
    if any(arm not in ("locate", "mutations") for _, arm, _ in todo):
        model = LocalModel(model.removeprefix("local:")) if isinstance(model, str) else model
        await model.load()
    for bug, arm, budget in todo:
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place) / bug["id"]
            lay_out = [sys.executable, arguments.tool, bug["id"], folder, arguments.data / "real_bugs.jsonl"]
            check = subprocess.run(lay_out, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
            started = time.monotonic()
            with contextlib.chdir(folder):
                outcome, diff = await run_arm(arm, bug, check, model, arguments)
        outcome |= {"bug": bug["id"], "arm": arm, "budget": budget, "seconds": round(time.monotonic() - started)}
        if diff:
            saved = file.with_suffix("") / f"{bug['id']}.{arm}.{budget.replace(' ', '')}.diff"
            saved.parent.mkdir(exist_ok=True)
            saved.write_text(diff, errors="surrogateescape")
        with file.open("a", newline="") as out:
            csv.DictWriter(out, COLUMNS, lineterminator="\n").writerow(outcome)
        print(outcome, flush=True)


def report(lines):
    groups = {}
    for line in lines:
        packages = "tuning packages" if line["bug"].rpartition("-")[0] in TUNING else "other packages"
        groups.setdefault((line["arm"], line["budget"], packages), []).append(line)
    for (arm, budget, packages), own in sorted(groups.items()):

        def column(name, own=own):
            return [int(line[name] or 10**6) for line in own]

        print(f"\n{arm}, {len(own)} bugs of the {packages}" + f", within {budget}" * bool(budget))
        if arm != "locate":
            print(f"  % fixed: {share(column('fixed'))}")
            fixed = {line["bug"]: [int(line["fixed"])] for line in own}
            default = {line["bug"]: [int(line["fixed"])] for line in groups.get(("default", budget, packages), ())}
            if arm != "default" and fixed.keys() <= default.keys():
                print(f"  against the default: {gain(fixed, default)}")
            print("  medians:", *(f"{median(column(name)):.0f} {name}" for name in ("candidates", "tokens", "seconds")))
            continue
        ranks = {first: sum(rank <= first for rank in column("rank")) for first in (1, 3, 5, 10)}
        print("  faulty functions among the first:", ranks)
        for size in ("large", "small"):
            shows, sizes = column(f"{size}_shows"), column(f"{size}_size")
            print(f"  {size}: the faulty lines are shown in {sum(shows)}; in %, {share(shows)}")
            print(f"  {size}: the longer prompt has {median(sizes):.0f} characters, and at most {max(sizes)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), help="a folder with real_bugs.jsonl")
    parser.add_argument("--tool", type=lambda path: Path(path).resolve(), help="real_bug.py")
    parser.add_argument("--bugs", nargs="+", help="ids or packages; else all")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["default"])
    parser.add_argument("--model", default=MODEL, help="an embedded one")
    parser.add_argument("--seconds", type=int, help="a bug's budget: 600, unless --tokens is given")
    parser.add_argument("--tokens", type=int, help="a bug's budget, read and written. A shared prompt counts once")
    parser.add_argument("--verbose", action="store_true", help="print each candidate")
    parser.add_argument("--outcomes", type=Path, default=OUTCOMES)
    arguments = parser.parse_args()
    if bool(arguments.data) != bool(arguments.tool):
        parser.error("give both --data and --tool")
    if not (arguments.seconds or arguments.tokens):
        arguments.seconds = 600
    limits = ((arguments.seconds, "seconds"), (arguments.tokens, "tokens"))
    budget = " and ".join(f"{limit} {unit}" for limit, unit in limits if limit)

    file = (arguments.outcomes / "real_bugs.csv").resolve()
    if not file.exists():
        file.write_text(",".join(COLUMNS) + "\n")
    done = {(line["bug"], line["arm"], line["budget"]) for line in csv.DictReader(file.read_text().splitlines())}
    bugs = map(json.loads, (arguments.data / "real_bugs.jsonl").read_text().splitlines()) if arguments.data else ()
    bugs = [bug for bug in bugs if not arguments.bugs or {bug["id"], bug["package"]} & set(arguments.bugs)]
    todo = [(bug, arm, "" if arm == "locate" else budget) for bug in bugs for arm in arguments.arms]
    asyncio.run(measure([each for each in todo if (each[0]["id"], *each[1:]) not in done], arguments, file))
    report(csv.DictReader(file.read_text().splitlines()))


if __name__ == "__main__":
    main()
