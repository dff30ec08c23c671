"""Programs that follow the manual of commit 3950058 still run. Its Python examples are in manual/: never edit them.

Those that need a real model or a running server are left to tests/test_docs.py.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.fake_server import FakeServer
from support.manual import Reader
from support.stand_in import stand_in

import thinktree

HERE = Path(__file__).parent


@pytest.mark.parametrize("page", sorted((HERE / "manual").iterdir()), ids=lambda page: page.name)
def test_its_python_examples_print_what_they_showed(page, tmp_path, monkeypatch):
    shutil.copytree(HERE.parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    with FakeServer(stand_in) as server, Reader({}) as reader:
        monkeypatch.setenv("THINKTREE_MODEL", "openai:stand-in")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        reader.follow(page)


class Counting(thinktree.Model):
    async def complete(self, request):
        samples = tuple(thinktree.Sample(f"Answer: {at}") for at, _ in enumerate(request.seeds))
        return thinktree.Reply(samples, 10, len(samples))


def test_a_search_may_choose_its_own_answer():
    class Twice(thinktree.Search):
        async def search(self, run):
            first, second = await run.attempt([run.root], 2)
            run.prune(first, "the second is fresher")
            return second

    assert thinktree.solve("How many?", method=Twice(), model=Counting()).answer == "1"


def test_a_task_a_proposer_and_a_judge_of_ones_own_work_together():
    class Adding(thinktree.Task):
        def start(self, problem):
            return 0

        def step(self, state, thought):
            return state + int(thought)

        def partial_answer(self, state):
            return super().partial_answer(state) or f"got to {state}"

        def grade(self, problem, answer, target):
            return super().grade(problem, answer, target or problem)

    class Two(thinktree.Proposer):
        async def propose(self, run, wanted):
            return [[thinktree.Thought("2")] for _ in wanted]

    class Impatient(thinktree.Judge):
        async def score(self, run, nodes, temperatures):
            return thinktree.Judgment([None] * len(nodes), settled="it has seen enough")

    result = thinktree.solve("10", task=Adding, proposer=Two(), judge=Impatient(), model=Counting())
    assert result.answer == "got to 2"
    assert Adding().grade("10", "10", None) == {"correct": True}
