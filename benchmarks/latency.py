"""How close a search comes to the least time that a server's latency allows.

Game of 24 by beam search, width 5, against a loopback server that answers every request after a fixed delay. Four
numbers take three waves of proposals and two of judgments (a rule decides the last step), and each wave needs the one
before it. So no client can beat 5 x latency.

    python benchmarks/latency.py [--latency SECONDS ...] [--runs N]
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

import thinktree

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import player24
from support.fake_server import FakeServer

ROUNDS, TARGET = 5, 1.3
PUZZLES = ("4 9 10 13", "1 4 8 8", "5 5 5 9", "3 7 11 12", "2 6 7 13")


def serve(latency, logprobs, pipe):
    with FakeServer(player24.reply, latency, odds=player24.odds if logprobs else None) as server:
        pipe.send(server.url)
        pipe.recv()


def search(url, seed, store, **options):
    """Seconds of the whole call, opening the store and the connections included, and its requests."""
    started = time.perf_counter()
    result = thinktree.solve(
        PUZZLES[seed % len(PUZZLES)],
        task="game24",
        method="beam",
        width=5,
        model="openai:stand-in",
        base_url=url,
        seed=seed,
        store=store,
        **options,
    )
    seconds = time.perf_counter() - started
    assert result.stopped == "finished", result.reason
    assert max(node.depth for node in result.tree) == 3, "a shallower search has fewer rounds"
    assert result.paid.requests == result.usage.requests, "stored replies take no time"
    return seconds, result.usage.requests


def measure(latency, logprobs, runs, **options):
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(latency, logprobs, theirs), daemon=True)
    server.start()  # in its own process, so that it does not share our interpreter lock
    url = ours.recv()
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store.db"
        thinktree.solve("2 12", task="game24", model="openai:stand-in", base_url=url, store=store)  # loads the modules
        timings = [search(url, seed, store, **options) for seed in range(runs)]
    ours.send("done")
    server.join()
    ratios = [seconds / (ROUNDS * latency) for seconds, _ in timings]
    requests = statistics.median(count for _, count in timings)
    print(
        f"{latency:g} s  {'logprobs' if logprobs else 'sampled ':8}  {requests:4.0f} requests  "
        f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f}, {runs} runs)  {options or ''}"
    )
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--latency", type=float, nargs="+", default=[1.0, 0.25])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print(f"Wall time over {ROUNDS} x latency: median (range). The target is {TARGET}.")
    ratios = [measure(delay, logprobs, arguments.runs) for delay in arguments.latency for logprobs in (True, False)]
    measure(min(arguments.latency), True, 1, concurrency=1)  # the baseline: one request at a time
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
