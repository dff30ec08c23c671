import json
import random
import re

import pytest
from support.command import thinktree
from support.fake_server import FakeServer


def adder(messages, seed):
    """Adds two numbers, rightly six times in ten. Its slips scatter, so a vote helps."""
    question = messages[-1]["content"]
    a, b = map(int, re.search(r"(\d+) plus (\d+)", question).groups())
    dice = random.Random(f"{a} {b} {seed}")
    if "only the next step" in question:
        return f"We try way {dice.randrange(1000)} to add them."
    return f"We add them.\nAnswer: {a + b + (0 if dice.random() < 0.6 else dice.randrange(1, 50))}"


@pytest.fixture
def server():
    with FakeServer(adder) as server:
        yield server


@pytest.fixture
def sums(tmp_path):
    def sums(n):
        rows = [{"question": f"What is {i} plus {2 * i}?", "answer": 3 * i} for i in range(1, n + 1)]
        (path := tmp_path / f"sums{n}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return sums


@pytest.fixture
def run(server, tmp_path):
    """The command, against the server and into one folder."""

    def run(*arguments, out="out", url=None):
        model = ("--model", "openai:fake", "--base-url", url or server.url)
        return thinktree("bench", *model, "--out", tmp_path / out, *arguments)

    return run


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch, isolated):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("THINKTREE_STORE")  # so that each folder has its own
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("THINKTREE_DATA_URL", "no-mirror:")  # nothing is fetched unless a test serves it


@pytest.fixture(autouse=True)
def quick_plots(request, monkeypatch):
    """Drawing takes longer than most of these benches."""
    if "plots" not in request.fixturenames:
        monkeypatch.setattr("thinktree.bench.plots.figures", lambda summary: {})


@pytest.fixture
def plots():
    pass
