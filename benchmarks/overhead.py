"""Our own cost per node, with an instant model and no store; and the time that `thinktree --help` takes.

python benchmarks/overhead.py
"""

import gc
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from thinktree import Budget, Illegal, Model, Prompt, Reply, Sample, Task, solve

BRANCH, REPEATS = 10, 5


class Endless(Task):
    """Every thought leads to a new state, and none is finished."""

    def start(self, problem):
        return 1

    def step(self, state, thought):
        if not thought.isdigit():
            raise Illegal("not a number")
        return int(thought)

    def sample_prompt(self, node):
        return Prompt("1", 100)

    def list_prompt(self, node, n):
        return Prompt(str(n), 100)

    def value_prompts(self, node):
        return [Prompt(node.shown, 1)]

    def attempt_prompt(self, node):
        return "end"

    def partial_answer(self, state):
        return str(state)


class Instant(Model):
    """Lists fresh numbers, and judges by logprobs: one request for each state extended, and one for each judged."""

    def __init__(self):
        self.last = 1

    async def complete(self, request):
        text = request.messages[-1]["content"]
        if request.labels:
            return Reply((Sample("sure", logprobs={"sure": -(hash(text) % 997) / 500, "likely": -1.0}),), 1, 1)
        samples = []
        for _ in request.seeds:
            first, self.last = self.last + 1, self.last + int(text)
            samples.append(Sample("\n".join(map(str, range(first, self.last + 1)))))
        return Reply(tuple(samples), 1, 10)


def measure(method, nodes, branch=BRANCH):
    """Microseconds of processor time, and kilobytes of peak memory, for each node."""
    extended = nodes // branch
    width = min(10, branch)
    shape = (
        {"width": width, "depth": extended // width + 1} if method == "beam" else {"steps": extended, "depth": 10**5}
    )
    options = {"task": Endless(), "method": method, "proposer": "list", "branch": branch, "samples": 1, "store": False}
    if method == "ab-mcts":  # as published: one sampled thought at a time, so that every node costs a selection
        options, shape = options | {"proposer": "sample", "branch": 1}, shape | {"steps": nodes}
    solve("go", model=Instant(), **options, **dict.fromkeys(shape, 2))  # imports
    gc.collect()
    memory, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result = solve("go", model=Instant(), budget=Budget(tokens=10**12), **options, **shape)
    seconds, memory = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
    assert result.nodes >= nodes, result.reason
    return seconds / result.nodes * 1e6, memory / result.nodes, max(node.depth for node in result.tree)


def fresh(*arguments):
    with ProcessPoolExecutor(1) as process:
        return process.submit(measure, *arguments).result()


def spread(values):
    return f"{statistics.median(values):.3g} ({min(values):.3g}-{max(values):.3g})"


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "thinktree", "--help"], capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(f"median (range) of {REPEATS}; thinktree --help: {spread([help_seconds() for _ in range(REPEATS)])} s")
    for method in ("beam", "dfs", "mcts", "ab-mcts"):
        for nodes in (1_000, 10_000, 100_000):
            times, memories, depths = zip(*(fresh(method, nodes) for _ in range(REPEATS)), strict=True)
            print(
                f"{method:5} {nodes:>7,} nodes: {spread(times)} µs, {max(memories):.2f} KB each; depth {max(depths):,}"
            )
        print(f"{method:5} one path: depth {fresh(method, 5_000, 1)[2]:,}", flush=True)
