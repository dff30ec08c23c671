"""Describes a version of thinktree through its public names alone, so that a release can be held against today's code.

PYTHONPATH=RELEASE/src:tests python -m support.release    # writes tests/release/v1 from a checkout of the release
"""

import contextlib
import gzip
import hashlib
import inspect
import json
import math
import os
import random
import re
import shutil
import sqlite3
import tempfile
from pathlib import Path

from support.command import thinktree as command
from support.fake_server import FakeServer

import thinktree
from thinktree.tasks.reason import Reason

FROZEN = Path(__file__).parents[1] / "release" / "v1"

METHODS = "io cot self-consistency guarded-vote best-of-n refine beam bfs dfs mcts tout-beam tout-dfs".split()  # noqa: SIM905
COMMANDS = "solve,resume,runs,show,view,delete,grade,bench,train judge,train proposer,serve,doctor".split(",")  # noqa: SIM905
ENDINGS = ["It rained.", "The bus was late.", "Nobody minded.", "They went home."]
PROBLEMS = {
    "reason": {"problem": "How many apples are left?"},
    "checked": {"problem": "Name a number.", "schema": {"const": 5}},
    "game24": {"problem": "4 9 10 13", "task": "game24"},
    "crossword": {"problem": "\n".join(f"Clue {letter}" for letter in "abcdefghij"), "task": "crossword"},
    "writing": {"problem": "\n".join(ENDINGS), "task": "writing"},
    "code": {"problem": 'def double(x):\n    """\n    >>> double(3)\n    6\n    """', "task": "code"},
}
PRESETS = {"game24": ("tot", "mctot", "tout"), "crossword": ("tot", "tout"), "writing": ("tot",)}
GIVEN = ({"samples": 4}, {"branch": 2}, {"branch": 2, "samples": 4}, {"width": 4}, {"judge_model": "openai:second"})
SMALL = {"game24": {"steps": 4, "samples": 2}, "crossword": {"steps": 3, "depth": 2, "samples": 2, "lists": 2}}
BENCH = ["--task", "game24", "--model", "openai:fake", "--steps", 3, "--branch", 4, "--trees", 0, "--json"]
BENCH += [word for name in ("cot", "self-consistency", "beam width=2", "mcts") for word in ("--method", name)]


def play(messages, seed):
    """A seeded player of every task, who is often wrong. What it says is frozen with the release."""
    prompt = messages[-1]["content"]
    chance = random.Random(f"{prompt} {seed}")
    if "best choice" in prompt:
        return f"The best choice is {chance.randint(1, 2)}"
    if labels := re.findall(r"one of: (.*?)\.(?:\n|$)", prompt):
        return chance.choice(labels[-1].split(", "))
    if numbers := re.findall(r"Numbers: (.*)", prompt):
        left = numbers[-1].split()
        return "\n".join(chance.choice([" + ", " - ", " * "]).join(chance.sample(left, 2)) for _ in range(4))
    if "crossword" in prompt:
        words = ["".join(chance.choices("AB", k=5)) for _ in range(5)]
        return "\n".join(words if "finished grid" in prompt else (f"h{at}. {w}" for at, w in enumerate(words, 1)))
    if "coherent passage" in prompt:
        return "\n\n".join(f"Day {chance.randint(1, 9)} came. {ending}" for ending in ENDINGS[chance.randint(0, 1) :])
    if "def double" in prompt:
        return f"```python\ndef double(x):\n    return x * {chance.choice([2, 3, 3, 3, 3])}\n```"
    if "program will check" in prompt:
        return f"```\n{chance.randint(1, 9)}\n```"
    step = f"Then {chance.randint(1, 3)} + {chance.randint(1, 3)} = {chance.randint(3, 5)} apples."
    return f"{step}\nAnswer: {chance.randint(1, 3)}"


class Player(thinktree.Model):
    name = identity = "player"

    def __init__(self, embedded):
        self.embedded = embedded

    async def complete(self, request):
        samples = []
        for seed in request.seeds:
            chance = random.Random(seed)
            logprobs = {label: -chance.randint(1, 40) / 8 for label in request.labels} if self.embedded else None
            samples.append(thinktree.Sample(play(request.messages, seed), logprobs=logprobs or None))
        return thinktree.Reply(tuple(samples), 50, 10 * len(samples))


def digest(value):
    """Floats are rounded, since sums differ in their last digit between versions of Python."""
    rounded = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 6))
    return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()[:12]


def holds(new, old):
    """Whether a record still has all that it had. Fields may be added."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and holds(new[name], old[name]) for name in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return math.isclose(new, old, abs_tol=1e-12) if isinstance(old, float) else new == old


def tree_of(record):
    nodes = [[node[name] for name in NODE] for node in record["tree"]["nodes"]]
    return digest([nodes, record["tree"]["events"], record["answer"], record["status"]])


NODE = ("parent", "thought", "fate", "why", "answer", "check", "score", "visits", "calls", "merged_into", "attempt")


def as_released(task, method):
    """Where a default has changed, what the release did is now an option."""
    if "examples" not in inspect.signature(Reason).parameters:  # the release itself
        return {}
    own = {"reason": {"examples": True}, "writing": {"own_words": 0}}.get(task, {})
    return own | ({"backup": "mean"} if method == "mcts" else {})


def searches(task, embedded):
    """By method: the keys of its requests, and its seeded tree."""
    found = {}
    for method in METHODS:
        options = (
            PROBLEMS[task]
            | SMALL.get(task, {})
            | {"method": method, "seed": 1, "store": False}
            | as_released(task, method)
        )
        record = _solve_without_refused(options, Player(embedded)).to_dict(tree=True)
        keys = [call["key"] for call in record["tree"]["calls"]]
        found[method] = f"{len(keys)} keys {digest(keys)}, {record['nodes']} nodes {tree_of(record)}"
    return found


def _solve_without_refused(options, model):
    """An option is refused only if it has no effect, so the tree must be the same without it."""
    try:
        return thinktree.solve(**options, model=model)
    except thinktree.InputError as error:
        rest = dict(options)
        del rest[str(error).split()[0].removeprefix("--")]
        return _solve_without_refused(rest, model)


def settings(task, embedded):
    """What each method is given: alone, under each preset, and beside those options that it does not refuse."""
    variants = [{}, *({"preset": name} for name in PRESETS.get(task, ())), *(GIVEN if task != "code" else ())]
    found = {}
    for options in (variant | {"method": method} for method in (None, *METHODS) for variant in variants):
        # With no time to spend, it sends no request and loads no model.
        fixed = {"model": Player(embedded), "seed": 1, "store": False, "budget_seconds": 0}
        fixed |= as_released(task, options["method"])
        try:
            in_force = thinktree.solve(**PROBLEMS[task], **options, **fixed).settings
        except thinktree.InputError as error:
            assert str(error).split()[0] in ("--samples", "--branch", "--width", "--judge-model")
            continue
        words = (f"{name}={value}" for name, value in sorted(in_force.items()) if name not in (*fixed, "backup"))
        found[" ".join(f"{name}={value}" for name, value in options.items())] = " ".join(words)
    return found


def names():
    from thinktree import bench, serve, train, viewer

    modules = (thinktree, bench, serve, train, viewer)
    return sorted(f"{module.__name__}.{name}" for module in modules for name in module.__all__)


def flags():
    """The flags that each command's help lists."""
    found = {}
    for name in COMMANDS:
        rows = re.findall(r"(?m)^│[ *]{1,4}((?:-[\w-]+,? )+)", command(*name.split(), "--help").out)
        found[name] = " ".join(sorted({flag.strip(",") for row in rows for flag in row.split()}))
    return found


def routes():
    from thinktree.serve import Service
    from thinktree.serve.app import make_app

    app = make_app(Service({"model": "openai:fake", "base_url": "http://127.0.0.1:9/v1"}, "off"), 1000)
    return sorted(f"{method} {route.path}" for route in app.routes for method in route.methods)


def unpack(name, to):
    """A frozen database. They are kept zipped, since prompts repeat."""
    Path(to).write_bytes(gzip.decompress((FROZEN / f"{name}.gz").read_bytes()))


def _pack(path, name):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        if "store" in name:  # the folder that it ran in is this machine's
            db.execute("UPDATE runs SET setup = json_set(setup, '$.folder', '.')")
        db.execute("VACUUM")
    (FROZEN / f"{name}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), mtime=0))


def _write(name, value):
    (FROZEN / name).write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def _freeze():
    from thinktree.train import train_judge

    cases = [(task, embedded) for task in PROBLEMS for embedded in (False, True)]
    _write("searches.json", {f"{task} {embedded=}": searches(task, embedded) for task, embedded in cases})
    _write("settings.json", {f"{task} {embedded=}": settings(task, embedded) for task, embedded in cases})
    _write("surface.json", {"names": names(), "flags": flags(), "routes": routes()})
    with FakeServer(play) as server:
        common, runs = {"model": "openai:fake", "base_url": server.url, "seed": 1, "store": "store.db"}, {}
        tried = [PROBLEMS[task] | SMALL.get(task, {}) for task in PROBLEMS]
        tried += [PROBLEMS["reason"] | {"method": method, "samples": 2} for method in METHODS]
        tried += [PROBLEMS["reason"] | {"method": "self-consistency", "judge": "value"}]  # it ran with consensus
        tried += [PROBLEMS["game24"] | {"budget_requests": 6}]
        for options in tried:
            result = thinktree.solve(**options, **common)
            runs[result.run] = tree_of(result.to_dict(tree=True))
        _write("store.json", runs)
        _pack("store.db", "store.db")
        Path("games.txt").write_text("4 9 10 13\n2 3 4\n")
        _write(
            "report.json",
            command("bench", "--data", "games.txt", "--out", "out", "--base-url", server.url, *BENCH).json,
        )
    shutil.copy("out/bench.json", FROZEN)
    _pack("out/bench.db", "bench.db")
    _pack("out/store.db", "bench-store.db")
    train_judge("judge", task="game24", practice=40, epochs=0.2, layers=1, rank=2)
    shutil.copy("judge/thinktree.json", FROZEN)


if __name__ == "__main__":
    FROZEN.mkdir(parents=True, exist_ok=True)
    os.environ["COLUMNS"] = "200"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _freeze()
