import contextlib
import json
import logging
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.command import thinktree
from support.fake_server import FakeServer, refuse
from support.release import holds
from support.toy import Shuffled, fallible_server, shape

from thinktree import (
    Budget,
    InputError,
    Model,
    ModelError,
    Reply,
    Sample,
    ScriptedModel,
    StoreError,
    load,
    resume,
    solve,
)
from thinktree.runtime import store as store_module

GAME = {"problem": "4 9 10 13", "task": "game24", "seed": 1}
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def test_a_stored_run_opens_whole_without_its_model():
    result = solve(**GAME, model=Shuffled(0))
    assert load(result.run).to_dict(tree=True) == result.to_dict(tree=True)


def test_repeating_a_seeded_run_costs_nothing_and_an_unseeded_one_draws_anew():
    model = Shuffled(0)
    first = solve("How many?", model=model)
    again = solve("How many?", model=model, seed=first.settings["seed"])
    assert shape(again) == shape(first)
    assert (again.paid.requests, again.paid.usd, model.requests) == (0, 0, first.usage.requests)
    fresh = solve("How many?", model=model)
    assert fresh.paid.requests == fresh.usage.requests > 0


def test_two_functions_never_share_samples():
    assert [solve("?", seed=1, method="cot", model=lambda m, n=n: f"Answer: {n}").answer for n in (1, 2)] == ["1", "2"]


def test_methods_share_samples():
    model = Shuffled(0)
    many = solve("How many?", method="self-consistency", model=model, seed=1)
    one = solve("How many?", method="cot", model=model, seed=1)
    assert (one.paid.requests, one.best.thought) == (0, many.tree.nodes[1].thought)


@pytest.mark.parametrize("small", [Budget(requests=7), Budget(tokens=3000), Budget(tokens=0)])
def test_a_larger_budget_continues_to_the_unbroken_tree(small):
    model = Shuffled(0)
    stopped = solve(**GAME, model=model, budget=small)
    resumed = resume(stopped.run, model=model, budget=Budget(tokens=10**6, requests=10**4))
    unbroken = solve(**GAME, model=Shuffled(1), store=False)
    assert (stopped.stopped, resumed.run, shape(resumed)) == ("budget", stopped.run, shape(unbroken))
    assert model.requests <= unbroken.usage.requests + 1  # the one that finished the stopped run


def test_a_run_of_python_objects_asks_for_them_again():
    result = solve("?", model=ScriptedModel(["1"]), check=lambda problem, answer: True)
    with pytest.raises(InputError, match=r"model=\.\.\., check=\.\.\."):
        resume(result.run)
    assert resume(result.run, model=ScriptedModel([]), check=lambda problem, answer: True).answer == "1"


def test_a_run_resumes_after_its_server_failed_and_moved():
    def out_of_credit(request):
        return refuse(402) if request.number >= 9 else None

    with FakeServer(fallible_server, fault=out_of_credit) as first, pytest.raises(ModelError) as caught:
        solve(**GAME, model="openai:fake", base_url=first.url)
    with FakeServer(fallible_server) as second:
        resumed = resume(caught.value.result.run, base_url=second.url)
    assert (caught.value.result.stopped, resumed.stopped) == ("error", "finished")
    assert first.billed + second.billed == resumed.usage.requests


def test_a_resume_that_fails_at_once_leaves_the_stored_tree():
    class Unloadable(Shuffled):
        async def load(self):
            raise ModelError("No key.")

    result = solve(**GAME, model=Shuffled(0))
    with pytest.raises(ModelError):
        resume(model=Unloadable(0))
    assert shape(load()) == shape(result)


def test_a_changed_task_file_is_announced_and_a_run_resumes_from_any_folder(tmp_path, monkeypatch, caplog):
    (tmp_path / "t.toml").write_text('[propose]\nprompt = "{problem} {steps}"')
    with FakeServer(lambda messages, seed: "Answer: 1") as server:
        monkeypatch.chdir(tmp_path)
        solve("?", task="t.toml", model="openai:fake", base_url=server.url)
        monkeypatch.chdir("/")
        assert (resume().paid.requests, caplog.text) == (0, "")
        (tmp_path / "t.toml").write_text('[propose]\nprompt = "Now {problem} {steps}"')
        assert resume().paid.requests == 1
    assert "t.toml has changed" in caplog.text
    (tmp_path / "t.toml").unlink()
    assert load().answer == "1"


# Forks once for each kill, as starting Python 50 times would take a minute.
KILLED = """
import os, sys
import openai, thinktree.solving.api

for line in sys.stdin:
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        thinktree.solve("4 9 10 13", task="game24", seed=1, model="openai:fake", base_url=sys.argv[1],
                        concurrency=4, budget=thinktree.Budget(tokens=int(sys.argv[2])), store=line.strip())
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.mark.parametrize(("tokens", "points"), [(10**6, 40), (9000, 10)])
def test_killed_at_seeded_points_and_resumed(tmp_path, tokens, points):
    victim = {}

    def kill(request):
        if request.number == victim.get("at"):
            victim["known"].wait()
            os.kill(victim["pid"], signal.SIGKILL)

    with FakeServer(fallible_server, fault=kill) as server:
        unbroken = solve(**GAME, model="openai:fake", base_url=server.url, budget=Budget(tokens=tokens), store=False)
        assert unbroken.stopped == ("finished" if tokens == 10**6 else "budget")
        command = [sys.executable, "-c", KILLED, server.url, str(tokens)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forker:
            for point in random.Random(0).sample(range(unbroken.usage.requests), points):
                before, store = len(server.requests), tmp_path / f"{point}.db"
                victim.update(at=before + point, known=threading.Event())
                print(store, file=forker.stdin, flush=True)
                victim["pid"] = int(forker.stdout.readline())
                victim["known"].set()
                assert int(forker.stdout.readline()) == -signal.SIGKILL
                assert load(store=store).stopped == "interrupted"
                assert shape(resume(store=store)) == shape(unbroken)
                assert len(server.requests) - before <= unbroken.usage.requests + 4


WRITER = """
import sys, thinktree
for n in range(10):
    model = thinktree.ScriptedModel(lambda prompt, seed: f"Answer: {seed % 3}")
    thinktree.solve(f"{sys.argv[1]} {n}", method="best-of-n", model=model, judge=lambda problem, steps: 0.5)
"""


def test_eight_processes_writing_one_store_lose_nothing(path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)], stderr=subprocess.PIPE) for n in range(8)]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 8
    runs = [load(run["run"]) for run in thinktree("runs", "--json", "--limit", 0).json]
    assert sorted(run.problem for run in runs) == sorted(f"{n} {i}" for n in range(8) for i in range(10))
    assert {(run.stopped, run.nodes, len(run.tree.calls)) for run in runs} == {("finished", 9, 1)}
    with contextlib.closing(sqlite3.connect(path)) as db:
        sizes = dict(db.execute("SELECT count, count(*) FROM replies GROUP BY count"))
    # A run stores its one reply of 8 samples, and the judge's score of each different answer.
    assert sizes == {8: 80, 1: 80 * 3}


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def newer(path):
    solve("?", model=ScriptedModel(["Answer: 1"]))
    sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"my notes " * 999), "damaged"),
        (lambda path: sql(path, "CREATE TABLE mine (x)"), "another program's"),
        (newer, "newer thinktree"),
    ],
)
def test_a_bad_store_is_left_untouched_and_the_answer_still_comes(path, caplog, spoil, message):
    spoil(path)
    before = path.read_bytes()
    assert solve("?", model=ScriptedModel(["Answer: 1"])).answer == "1"
    assert message in caplog.text
    with pytest.raises(StoreError, match=message):
        load()
    assert path.read_bytes() == before


def test_a_store_that_is_locked_half_way_does_not_cost_the_answer(path, caplog, monkeypatch):
    monkeypatch.setattr(store_module, "LOCK_SECONDS", 0.05)
    with contextlib.ExitStack() as stack:

        def locking(prompt, seed):
            stack.enter_context(contextlib.closing(sqlite3.connect(path))).execute("BEGIN IMMEDIATE")
            return "Answer: 1"

        assert solve("?", method="cot", model=ScriptedModel(locking)).answer == "1"
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "locked" in caplog.text


@pytest.mark.parametrize(("pragma", "message"), [("max_page_count = 1", "disk space"), ("query_only = 1", "writable")])
def test_a_full_or_read_only_store_does_not_cost_the_answer(caplog, monkeypatch, pragma, message):
    # SQLite's own limits raise the errors of a full disk and of a read-only file, which root would not get.
    earlier, connect = solve("?", model=ScriptedModel(["Answer: 1"])), sqlite3.connect

    def limited(*arguments, **options):
        return connect(*arguments, **options).execute(f"PRAGMA {pragma}").connection

    monkeypatch.setattr(sqlite3, "connect", limited)
    assert solve("?" * 100_000, model=ScriptedModel(["Answer: 2"])).answer == "2"
    assert message in caplog.text
    assert load(earlier.run).answer == "1"


def test_deleting_a_run_deletes_only_the_samples_that_no_other_used(path):
    model = Shuffled(0)
    first, second = (solve("A secret?", model=model, seed=1) for _ in range(2))
    assert thinktree("delete", first.run).code == 0
    assert resume(second.run, model=model).paid.requests == 0
    assert thinktree("delete", "--all").out == "Deleted 1 run.\n"
    assert b"secret" not in path.read_bytes() and b"We think" not in path.read_bytes()


def test_the_usual_store_is_private_and_in_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("THINKTREE_STORE")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert solve("?", model=ScriptedModel(["Answer: 1"])).run == load().run
    (store,) = tmp_path.rglob("thinktree/store.db")
    assert store.stat().st_mode & 0o777 == 0o600


def test_the_store_can_be_switched_off(path):
    solve("?", model=ScriptedModel(["Answer: 1"]), store="off")
    assert not path.exists()


def test_a_migration_upgrades_an_older_store_in_place(path, monkeypatch):
    earlier = solve("?", model=ScriptedModel(["Answer: 1"]))
    monkeypatch.setattr(store_module, "MIGRATIONS", (*store_module.MIGRATIONS, "ALTER TABLE uses ADD note TEXT"))
    assert load(earlier.run).answer == "1"
    sql(path, "SELECT note FROM uses")


def test_a_store_of_version_1_opens_whole_and_replays(path):
    shutil.copy(FIXTURES / "store-v1.db", path)
    for run in json.loads((FIXTURES / "store-v1.json").read_text()):
        assert holds(load(run["run"]).to_dict(tree=True), run)
    with FakeServer() as server:
        replayed = resume(base_url=server.url)
    assert (replayed.answer, replayed.nodes, server.requests) == (run["answer"], run["nodes"], [])


def test_a_share_of_a_stored_reply_is_never_taken_for_an_excess(tmp_path, caplog):
    class Uneven(Model):
        name = identity = "uneven"

        async def complete(self, request):
            samples = (Sample("Wordy " * 99 + "\nAnswer: 1"), Sample("Answer: 1"))
            return Reply(samples, self.count(request), 2 * request.max_tokens)

    options = {"model": Uneven(), "method": "self-consistency", "seed": 0, "store": tmp_path / "store.db"}
    solve("How many?", samples=2, answer_tokens=50, **options)
    result = solve("How many?", samples=1, answer_tokens=50, **options)
    assert (result.paid.requests, result.usage.completion_tokens, caplog.text) == (0, 50, "")
