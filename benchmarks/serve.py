"""`thinktree serve` under load: python benchmarks/serve.py [--burst 400] [--requests 20000]

The server is a process of its own with its default limits and a store. The model behind it is a scripted one on
loopback, which keeps its own account of what each client's search bought. Exits with 1 if a promise is broken.
"""

import argparse
import asyncio
import contextlib
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import httpx2
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fake_server import FakeServer, edit

METHODS = ("thinktree", "cot", "self-consistency", "mcts", "dfs")
FLAT = 500  # bytes a request that memory may grow by: a leaked tree would be tens of thousands


def client_of(messages: list[dict]) -> int:
    return int(re.search(r"Client (\d+)", messages[-1]["content"])[1])


class Upstream(FakeServer):
    def __init__(self) -> None:
        super().__init__(lambda messages, seed: f"Try way {seed}.\nAnswer: {client_of(messages)}", fault=self.bill)
        self.bills: Counter[int] = Counter()
        self.open = threading.Event()

    def bill(self, request):
        def note(reply: dict) -> None:
            with self.lock:
                self.bills[client_of(request.body["messages"])] += reply["usage"]["total_tokens"]

        self.requests.clear()
        self.open.wait()
        return edit(note)


class Load:
    def __init__(self, url: str, upstream: Upstream) -> None:
        self.url, self.upstream = url, upstream
        self.outcomes: Counter[str] = Counter()

    async def ask(self, http: httpx2.AsyncClient, client: int) -> None:
        """Every client has its own problem and budget, and every second one streams."""
        budget = 1200 + client % 37 * 100
        body = {
            "model": METHODS[client % len(METHODS)],
            "messages": [{"role": "user", "content": f"Client {client} asks" + " this" * (client % 50)}],
            "stream": client % 2 == 1,
            "stream_options": {"include_usage": True},
            "thinktree": {"budget_tokens": budget},
        }
        reply = await http.post(f"{self.url}/chat/completions", json=body)
        billed = self.upstream.bills.pop(client, 0)
        if reply.status_code != 200:
            self.outcomes["refused" if reply.status_code == 429 and not billed else f"BAD: {reply.status_code}"] += 1
            return
        parts = [json.loads(part) for part in re.findall(r"^(?:data: )?(\{.*)", reply.text, re.MULTILINE)]
        said = [choice.get("message") or choice["delta"] for part in parts for choice in part.get("choices", ())]
        answer = "".join(one.get("content") or "" for one in said)
        starved = answer.startswith("Stopped: the token budget is spent. No answer")  # a true reply to a small budget
        checks = {
            "told that its budget bought no answer" if starved else "answered": starved or answer == str(client),
            "billed as reported": parts[-1].get("usage", {}).get("total_tokens") == billed,
            "inside its budget": billed <= budget,
        }
        self.outcomes.update(name if held else f"BAD: not {name}" for name, held in checks.items())
        self.outcomes["stopped by its budget"] += any(
            part.get("thinktree", {}).get("stopped") == "budget" for part in parts
        )

    async def burst(self, size: int) -> int:
        """The upstream holds its replies until every request is searching or refused. Gives the peak of searches."""
        async with _http() as http:
            asks = [asyncio.create_task(self.ask(http, client)) for client in range(size)]
            searching, deadline = 0, time.monotonic() + 120
            while searching + sum(ask.done() for ask in asks) < size and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
                searching = (await http.get(self.url.removesuffix("v1") + "health")).json()["searches"]
            self.upstream.open.set()
            await asyncio.gather(*asks)
        return searching

    async def steady(self, clients: range, at_once: int = 16) -> None:
        async def work(todo: Iterator[int]) -> None:
            for client in todo:
                await self.ask(http, client)

        async with _http() as http:
            await asyncio.gather(*map(work, [iter(clients)] * at_once))


async def locked(load: Load, store: Path) -> list[float]:
    """The seconds that /v1/models takes, while searches run and another program holds the store."""
    waits = []
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        searches = asyncio.create_task(load.steady(range(200), at_once=4))
        async with _http() as http:
            while not searches.done():
                waits.append((await http.get(f"{load.url}/models")).raise_for_status().elapsed.total_seconds())
                await asyncio.sleep(0.05)
        await searches
    return waits


def _http() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(trust_env=False, timeout=600, limits=httpx2.Limits(max_connections=None))


@contextlib.contextmanager
def serving() -> Iterator[tuple[Load, psutil.Process, Path]]:
    with Upstream() as upstream, tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store.db"
        command = [sys.executable, "-m", "thinktree", "serve", "--port", "0", "--store", str(store)]
        command += ["--model", "openai:scripted", "--base-url", upstream.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield Load(server.stdout.readline().strip(), upstream), psutil.Process(server.pid), store
            finally:
                upstream.open.set()
                server.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--burst", type=int, default=400)
    parser.add_argument("--requests", type=int, default=20_000)
    arguments = parser.parse_args()

    with serving() as (burst, server, _):
        peak = asyncio.run(burst.burst(arguments.burst))
        print(f"{arguments.burst} at once, {peak} searching together: {dict(burst.outcomes)}")
        print(f"memory afterwards: {server.memory_info().rss / 1e6:.1f} MB", flush=True)

    with serving() as (blocked, _, store):
        blocked.upstream.open.set()
        waits = asyncio.run(locked(blocked, store))
        print(f"store locked: {dict(blocked.outcomes)}")
        print(f"{len(waits)} of /v1/models: median {statistics.median(waits):.3f} s, longest {max(waits):.3f} s")

    # A new server, as a leak could hide in the memory that the burst left free.
    with serving() as (steady, server, store):
        steady.upstream.open.set()
        marks, sizes = [arguments.requests * tenth // 10 for tenth in range(1, 11)], []
        for first, last in zip([0, *marks], marks, strict=False):
            asyncio.run(steady.steady(range(first, last)))
            sizes.append(server.memory_info().rss)
            print(f"after {last:>6} requests: {sizes[-1] / 1e6:.1f} MB", flush=True)
        growth = statistics.linear_regression(marks[2:], sizes[2:]).slope  # the first ones fill caches
        print(dict(steady.outcomes))
        print(f"growth: {growth:.0f} bytes a request; store: {store.stat().st_size / marks[-1] / 1e3:.0f} kB a request")
    outcomes = burst.outcomes + blocked.outcomes + steady.outcomes
    return int(growth > FLAT or max(waits) > 1 or any(name.startswith("BAD") for name in outcomes))


if __name__ == "__main__":
    sys.exit(main())
