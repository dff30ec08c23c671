"""What commit 99e968b released still holds. The files in v1/ were written by it: see support/release.py."""

import json
import shutil
from pathlib import Path

import pytest
from support import release
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.release import holds

import thinktree

CASES = [(task, embedded) for task in release.PROBLEMS for embedded in (False, True)]


def frozen(name):
    return json.loads((release.FROZEN / name).read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


@pytest.mark.parametrize(("task", "embedded"), CASES)
def test_each_method_sends_the_same_requests_and_grows_the_same_tree(task, embedded):
    assert release.searches(task, embedded) == frozen("searches.json")[f"{task} {embedded=}"]


@pytest.mark.parametrize(("task", "embedded"), CASES)
def test_options_that_are_taken_mean_what_they_meant(task, embedded):
    now, then = release.settings(task, embedded), frozen("settings.json")[f"{task} {embedded=}"]
    assert now == {words: then[words] for words in now}
    assert {f"method={method}" for method in release.METHODS} <= now.keys()


def test_every_exported_name_is_still_there():
    assert set(frozen("surface.json")["names"]) <= set(release.names())


def test_every_flag_and_route_is_still_there():
    surface, now = frozen("surface.json"), release.flags()
    assert {name: set(flags.split()) - set(now[name].split()) for name, flags in surface["flags"].items()} == {
        name: set() for name in release.COMMANDS
    }
    assert set(surface["routes"]) <= set(release.routes())


def test_its_store_opens_whole_and_replays_with_no_request(caplog):
    release.unpack("store.db", "store.db")
    with FakeServer() as server:
        for run, tree in frozen("store.json").items():
            stored = thinktree.load(run, store="store.db")
            replayed = thinktree.resume(run, store="store.db", base_url=server.url)
            assert release.tree_of(stored.to_dict(tree=True)) == tree == release.tree_of(replayed.to_dict(tree=True))
            assert holds(replayed.settings | {"base_url": ""}, stored.settings | {"base_url": ""})
            assert "<canvas" in stored.to_html()
    assert (server.requests, caplog.messages) == ([], [])


def test_its_bench_folder_opens_whole_and_goes_on_with_no_request():
    Path("out").mkdir()
    Path("games.txt").write_text("4 9 10 13\n2 3 4\n")
    shutil.copy(release.FROZEN / "bench.json", "out")
    release.unpack("bench.db", "out/bench.db")
    release.unpack("bench-store.db", "out/store.db")
    figures = frozen("report.json")
    del figures["notes"], figures["verdict"]["sentence"]  # their wording may change
    assert holds(command("bench", "--out", "out", "--json").json, figures)
    with FakeServer() as server:
        again = command("bench", "--data", "games.txt", "--out", "out", "--base-url", server.url, *release.BENCH)
        runs = command("runs", "--store", "out/store.db", "--json").json
        for run in (run for run in runs if run["settings"]["model"] == "openai:fake"):
            replayed = thinktree.resume(run["run"], store="out/store.db", base_url=server.url)
            assert replayed.nodes == run["nodes"]
    assert holds(again.json, figures)
    assert server.requests == []
