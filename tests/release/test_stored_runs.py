"""What users stored with commit 3950058 opens and goes on. It wrote the files in v2/: see support/stored_runs.py.

These tests use only the commands and the names that the manual shows.
"""

import csv
import functools
import io
import os
import re
import sys
from pathlib import Path

import pytest
from support import stored_runs as frozen
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.release import holds

import thinktree

RUNS = frozen.read("runs")
IMPROVED = [name for name in RUNS if name.startswith("improve")]
SOLVED_BY_COMMAND = [name for name in frozen.COMMANDS if name not in IMPROVED]
FIGURES = ("run", "status", "stopped", "answer", "agreement", "escalated", "before", "after", "spread", "holdout")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's folder as the release left it. The store there is the default one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # its `python` must have mcp
    frozen.write_files(tmp_path)
    frozen.unpack("store.db", "store.db", tmp_path)


@pytest.fixture
def server():
    """Any edit that it is asked for is the best there is, so a new prompt leads to the old result."""
    with FakeServer(functools.partial(frozen.play, skill=1)) as server:
        yield server


def record(name):
    return RUNS[name]["record"]


def figures(result):
    return {name: result[name] for name in FIGURES if name in result}


def nodes(result, fields=("parent", "thought", "answer", "fate")):
    return [[node[name] for name in fields] for node in result["tree"]["nodes"]]


def shown(name):
    return command("show", record(name)["run"], "--json").json


def resume(name, server, *words):
    outcome = command("resume", record(name)["run"], "--base-url", server.url, "--json", *words)
    assert outcome.code in (0, 1), outcome.err
    return outcome


def bought_again(prompts, server):
    return set(prompts) & {frozen.prompt_of(body) for body in server.bodies}


def assert_replayed(name, result, server):
    assert server.requests == []
    assert holds(result, figures(record(name)))
    assert result["usage"]["requests"] == record(name)["usage"]["requests"]
    assert nodes(shown(name)) == nodes(record(name))
    assert not Path("called.log").exists()  # no tool ran again


def test_every_run_is_listed():
    listed = {run["run"]: run["status"] for run in command("runs", "--json").json}
    assert listed == {record(name)["run"]: record(name)["status"] for name in RUNS}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name):
    stored = record(name)
    facts = {field: value for field, value in stored.items() if field not in ("settings", "about", "format")}
    facts["settings"] = {option: stored["settings"][option] for option in ("method", "model", "seed")}
    loaded = thinktree.load(stored["run"])
    assert holds(loaded.to_dict(tree=True), facts)
    assert holds(shown(name), facts)
    assert "<canvas" in loaded.to_html()
    text = command("show", stored["run"])
    assert text.code == 0
    assert stored["problem"][:20] in text.out


@pytest.mark.parametrize("name", SOLVED_BY_COMMAND)
def test_a_command_resumes_with_no_request(name, server):
    assert_replayed(name, resume(name, server).json, server)


@pytest.mark.parametrize("name", frozen.PROGRAMS)
def test_a_program_resumes_with_no_request(name, server):
    _, objects = frozen.PROGRAMS[name]
    result = thinktree.resume(record(name)["run"], base_url=server.url, **objects)
    assert_replayed(name, result.to_dict(), server)


def test_a_resumed_typed_answer_is_an_object_again(server):
    result = thinktree.resume(record("output type")["run"], base_url=server.url, output_type=frozen.Ticket)
    assert result.value == frozen.Ticket(team="billing", urgent=True)


def assert_improve_kept_its_samples(name, outcome, server, caplog):
    """The manual's promise: samples are reused where the prompts are the same, and `resume` says so where they are not.

    The release itself buys nothing here, since these commands print the same each time.
    """
    assert bought_again(RUNS[name]["prompts"], server) == set()
    if server.requests:
        assert re.search("prompt", caplog.text + outcome.err, re.IGNORECASE)
    else:
        assert nodes(shown(name), ("parent", "answer")) == nodes(record(name), ("parent", "answer"))


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["improve, check", "improve, holdout"])
def test_improve_resumes_to_the_same_change(name, saved_again, server, caplog):
    """With new times on its files, as after a checkout, the commands may run again."""
    if saved_again:
        for path in frozen.FILES:
            os.utime(path)
    outcome = resume(name, server)
    assert holds(outcome.json, figures(record(name)))
    assert_improve_kept_its_samples(name, outcome, server, caplog)


@pytest.fixture
def moved(tmp_path):
    """The runs were made in a folder that has since been renamed to this one."""
    frozen.unpack("store.db", "store.db", tmp_path / "old name")


@pytest.mark.parametrize("name", ["tools in a file", "mcp", "output schema"])
def test_a_run_resumes_in_a_folder_that_has_moved(moved, name, server, caplog):
    outcome = resume(name, server)
    assert_replayed(name, outcome.json, server)
    assert "old name" in caplog.text + outcome.err


def test_improve_resumes_in_a_project_that_has_moved(moved, server, monkeypatch, caplog):
    name = "improve, check"
    monkeypatch.chdir("shop")
    outcome = resume(name, server, "--apply")
    assert holds(outcome.json, figures(record(name)))
    assert_improve_kept_its_samples(name, outcome, server, caplog)
    assert "return sum(prices)\n" in Path("prices.py").read_text()


@pytest.mark.parametrize(("name", "right_place"), [("improve, check", "shop"), ("mcp", ".")])
def test_resuming_a_moved_run_in_the_wrong_place_loses_nothing(moved, name, right_place, server, tmp_path, monkeypatch):
    monkeypatch.chdir("routing")
    outcome = command("resume", record(name)["run"], "--base-url", server.url)
    assert (outcome.code, server.requests) == (2, [])
    assert nodes(shown(name)) == nodes(record(name))
    monkeypatch.chdir(tmp_path / right_place)
    assert resume(name, server).json["answer"] == record(name)["answer"]


def test_a_stored_fix_can_be_applied(server):
    resume("improve, check", server, "--apply")
    assert Path("shop/prices.py").read_text() == frozen.FILES["shop/prices.py"].replace("prices[1:]", "prices")


def test_improve_goes_on_past_its_budget(server):
    name = "improve, cut short"
    assert (record(name)["status"], record(name)["stopped"]) == ("no_answer", "budget")
    result = resume(name, server, "--budget-requests", 20).json
    assert (result["status"], result["answer"]) == ("solved", record("improve, check")["answer"])
    assert result["paid"]["requests"] == len(server.requests) > 0
    assert bought_again(RUNS[name]["prompts"], server) == set()


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def tickets_asked(server):
    return {ticket for ticket in frozen.TICKETS for body in server.bodies if ticket in body["messages"][-1]["content"]}


@pytest.fixture
def half_done(tmp_path):
    """The rows of a batch that its cap stopped, with its output, its progress file and its store in place."""
    frozen.unpack("batch-store.db", "batch-store.db", tmp_path)
    frozen.unpack("routed.csv.progress", ".routed.csv.progress", tmp_path)
    Path("routed.csv").write_bytes(frozen.unzipped("routed.csv"))
    before = rows(frozen.unzipped("routed.csv"))
    assert [row["status"] for row in before] == ["answered", "error", "answered", "answered", *["unfinished"] * 2]
    return before


def finish(server, store, *words):
    outcome = command(*frozen.BATCH, "--base-url", server.url, "--store", store, *words)
    return outcome, rows(Path("routed.csv").read_bytes())


@pytest.mark.parametrize("store", ["batch-store.db", "off"])
def test_a_batch_asks_only_for_its_missing_rows(half_done, store, server):
    outcome, after = finish(server, store, "--total-requests", 100)
    assert outcome.code == 0, outcome.err
    assert tickets_asked(server) == {row["body"] for row in half_done if row["status"] != "answered"}
    assert [(row["id"], row["body"]) for row in after] == [(row["id"], row["body"]) for row in half_done]
    for old, new in zip(half_done, after, strict=True):
        assert new["answer"] in ("billing", "bugs")
        assert old["status"] != "answered" or holds(new, old)


def test_a_batch_keeps_the_samples_of_the_row_that_it_was_stopped_in(half_done, server):
    outcome, after = finish(server, "batch-store.db", "--total-requests", 100)
    assert outcome.code == 0, outcome.err
    assert bought_again(frozen.read("batch")["prompts"], server) == set()
    used = sum(thinktree.load(row["run"], store="batch-store.db").usage.requests for row in after)
    assert used == len(frozen.read("batch")["prompts"]) + len(server.requests)


def test_a_batch_remembers_what_it_spent(half_done, server):
    _, after = finish(server, "batch-store.db", "--total-requests", len(frozen.read("batch")["prompts"]))
    assert server.requests == []
    assert [row["answer"] for row in after] == [row["answer"] for row in half_done]


@pytest.mark.parametrize("path", sorted(frozen.FROZEN.iterdir()), ids=lambda path: path.name)
def test_a_frozen_file_names_no_real_folder(path):
    assert re.findall(rb"/(?:tmp|var|home|root|usr|work|Users)/", frozen.unzipped(path.stem)) == []
