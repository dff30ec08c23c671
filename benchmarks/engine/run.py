"""The embedded engine against transformers and llama-server, on the same searches: python benchmarks/engine/run.py

Each measurement is a cell: a process of its own, whose result is a file in --out. A second run skips the cells that
are there, so delete a file to measure it again. docs/engine.md explains the method.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from report import report

ROOT = Path(__file__).parents[2]
MODELS = ["HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
WORKLOADS = ("game24", "words")
LLAMA_SETTINGS = [  # each is tried on the first model, and a workload's fastest is then used throughout
    "--parallel 1 --ctx-size 2048",
    "--parallel 1 --ctx-size 2048 --flash-attn off --cache-ram 0",
    "--parallel 4 --ctx-size 4096 --kv-unified",
    "--parallel 12 --ctx-size 8192 --kv-unified",
    "--parallel 12 --ctx-size 8192 --kv-unified --flash-attn off --cache-ram 0",
    "--parallel 12 --ctx-size 12288 --no-kv-unified --flash-attn off",
]


def cells(args):
    """Names of the form MODEL.WORKLOAD.PROBLEM.WHAT, in an order that alternates between the back ends."""
    yield "machine.limits"
    for problem in range(args.problems):
        for source in args.models:
            for workload in WORKLOADS:
                steps = ["search"] if source == args.models[0] else []
                if steps and args.llama_server and not problem:
                    steps += [f"tune{index}" for index in range(len(LLAMA_SETTINGS))]
                steps += ["engine", *(["llama"] if args.llama_server else [])]
                steps += ["plain", "batched"] if problem < args.plain_problems else []
                yield from (f"{Path(source).name}.{workload}.{problem}.{step}" for step in steps)
            if not problem:
                yield f"{Path(source).name}.accuracy"
    yield "machine.soak"


def measure(cell, args):
    sys.path.append(str(ROOT / "tests"))
    import backends
    import checks
    import workloads
    from support.gguf_writer import write_gguf

    from thinktree.models.local import files

    name, _, step = cell.rpartition(".")
    if name == "machine":
        return checks.limits() if step == "limits" else checks.soak("HuggingFaceTB/SmolLM2-135M-Instruct")
    model, workload, problem = (name, "words", 0) if step == "accuracy" else name.rsplit(".", 2)
    source = next(source for source in args.models if Path(source).name == model)
    if step == "search":
        return workloads.record(source, workload, int(problem))
    folder = files.locate(source, lambda folder, size: None, threading.Event())
    search = args.out / f"{Path(args.models[0]).name}.{workload}.{problem}.search.json"
    if step == "accuracy":
        return checks.accuracy(source, folder, search)
    waves = workloads.replay(search)
    if step == "engine":
        return backends.engine(source, waves) | {"asked": backends.asked(folder, waves)}
    if step in ("plain", "batched"):
        return backends.plain(folder, waves, args.plain_seconds, batched=step == "batched")
    if step == "llama" and source == args.models[0] and problem == "0":
        return tuned(args, workload)  # this very search was the trial
    if not (weights := args.out / f"{model}.gguf").exists():
        write_gguf(folder, weights.with_suffix(".part"))
        weights.with_suffix(".part").replace(weights)
    if step != "llama":  # a slow setting is cut short, once it has lost
        options, limit = LLAMA_SETTINGS[int(step.removeprefix("tune"))].split(), tuned(args, workload)["seconds"]
        return backends.llama(args.llama_server, weights, options, folder, waves, limit)
    return backends.llama(args.llama_server, weights, tuned(args, workload)["options"], folder, waves, None)


def tuned(args, workload):
    trials = [json.loads(path.read_text()) for path in args.out.glob(f"*.{workload}.0.tune*.json")]
    return min((trial for trial in trials if trial["whole"]), key=lambda t: t["seconds"], default={"seconds": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="SmolLM2 names; the first runs the searches")
    parser.add_argument("--problems", type=int, choices=(1, 2, 3), default=2, help="of each workload")
    parser.add_argument("--plain-problems", type=int, default=1, help="of those, how many transformers runs too")
    parser.add_argument("--plain-seconds", type=float, default=40, help="after which the rest of one is estimated")
    parser.add_argument("--llama-server", default=shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server"))
    parser.add_argument("--threads", type=int, help="1 counts processor time, for a machine that is not idle")
    parser.add_argument("--out", type=Path, default=ROOT / ".cache" / "engine-benchmark")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no cell after this long")
    parser.add_argument("--cell", help="measure this cell alone")
    args, start = parser.parse_args(), time.monotonic()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.threads:
        os.environ["OMP_NUM_THREADS"] = str(args.threads)
    if args.cell:
        (args.out / f"{args.cell}.json").write_text(json.dumps(measure(args.cell, args)))
        return
    for cell in cells(args):
        if not (args.out / f"{cell}.json").exists() and time.monotonic() - start < args.minutes * 60:
            print(cell, file=sys.stderr)
            subprocess.run([sys.executable, *sys.argv, "--cell", cell], check=True)
    report(args.out, [Path(source).name for source in args.models], WORKLOADS)


if __name__ == "__main__":
    main()
