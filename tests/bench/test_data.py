"""Rows, columns, public sets by name."""

import functools
import gzip
import hashlib
import http.server
import json
import sys
import threading
from pathlib import Path

import pytest
from support.command import thinktree

from thinktree.bench import problems
from thinktree.bench.problems import PublicSet, select


@pytest.mark.parametrize(
    ("rows", "chosen"), [("2-4", [2, 3, 4]), ("9, 1-2", [1, 2, 9]), ("1-10:4", [1, 5, 9]), (range(9, 11), [9, 10])]
)
def test_rows_count_from_one(sums, rows, chosen):
    assert [(p.row, p.target) for p, _ in select(sums(10), rows, None, None, None)] == [(n, str(3 * n)) for n in chosen]


def test_columns_are_named_by_options(run):
    Path("mine.csv").write_text("Ask Me;answer;Gold\nWhat is 1 plus 2?;wrong;3\n")
    assert (
        run("--data", "mine.csv", "--method", "cot", "--problem-column", "ask me", "--target-column", "Gold").code == 0
    )
    assert '"What is 1 plus 2?","3"' in Path("out/runs.csv").read_text()


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("title,gold\nx,1\n", (), "Found: title, gold"),
        ("question,gold\nx,1\n", (), "line 2: there is no target to grade against. Found: question, gold"),
        ("question\nx\n", ("--task", "plan.toml"), "line 2: there is no target"),
        ("question,answer\nx,1\ny,\n", (), "line 3: there is no target"),
        ("question,answer\nx,1\n", ("--target-column", "gold"), "no column is named gold. Found: question, answer"),
        ("problem\n1 2 3 4\nfour\n", ("--task", "game24"), "line 3: A game24 problem"),
        ("question,answer\nx,1\n", ("--rows", "1-5"), "has 1 rows, and --rows asks for row 5"),
        ("question,answer\nx,1\n", ("--rows", "0-1"), "Rows count from 1"),
        ("question,answer\nx,1\n", ("--method", "beem"), "Did you mean 'beam'?"),
        ("question,answer\nx,1\n", ("--method", "beam 5"), "Cannot read the method"),
        ("question,answer\nx,1\n", ("--method", "beam width=0"), "--width must be"),
        ("question,answer\nx,1\n", ("--method", "cot model=openai:other"), "All methods share 'model'"),
        ("question,answer\nx,1\n", ("--judge", "oracle"), "needs a task that can compute"),
        ("question,answer\nx,1\n", ("--total-usd", 1), "needs the price"),
        ("question,answer\nx,1\n", ("--total-tokens", -1), "0 or more"),
        ("question,answer\nx,1\n", ("--parallel", 0), "--parallel must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(run, server, text, options, said):
    Path("data.csv").write_text(text)
    Path("plan.toml").write_text('name = "plan"\n[propose]\nprompt = "{problem} {steps}"\n')
    outcome = run("--data", "data.csv", *options)
    assert outcome.code == 2 and said in outcome.err
    assert not server.requests and not Path("out").exists()


def test_without_the_extra_it_gives_the_install_line(run, server, sums, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = run("--data", sums(1))
    assert outcome.code == 2 and "pip install 'thinktree[bench]'" in outcome.err and not server.requests


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves what a test puts at a set's path, and lists the requests."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            asked.append(self.path)

        def log_message(self, *args):
            pass

    def put(name, content):
        (file := tmp_path / "mirror" / problems.SETS[name].path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return asked

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "mirror")) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("THINKTREE_DATA_URL", f"http://127.0.0.1:{web.server_port}")
        yield put
        web.shutdown()


def test_a_set_is_downloaded_once_and_unzipped(mirror, monkeypatch):
    content = gzip.compress(
        json.dumps({"prompt": "def f():", "test": "def check(f): pass", "entry_point": "f"}).encode()
    )
    made_up = PublicSet("code", problems.SETS["humaneval"].path, hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(problems.SETS, "humaneval", made_up)
    asked = mirror("humaneval", content)
    for _ in range(2):
        ((problem, _),) = select("humaneval", None, None, None, None)
        assert problem.text == "def f():" and problem.target.endswith("check(f)\n")
    assert len(asked) == 1


def test_a_missing_or_altered_download_is_refused(mirror, run):
    assert "404" in run("--data", "game24").err
    mirror("game24", b"Puzzles\n1 2 3 4\n")
    outcome = run("--data", "game24")
    assert outcome.code == 2 and "not the published file" in outcome.err
    assert "The sets: game24" in run("--data", "game42").err


@pytest.mark.parametrize(
    ("name", "file", "size"),
    [("game24", "game24.csv", 1362), ("crosswords", "crosswords.json", 156), ("writing", "writing.txt", 100)],
)
def test_the_published_files_match_their_hashes_and_name_their_task(mirror, shared_data, server, name, file, size):
    mirror(name, (shared_data / file).read_bytes())
    model = ("--model", "openai:fake", "--base-url", server.url)
    assert thinktree("bench", "--data", name, *model, "--method", "cot", "--dry-run", "--json").json["problems"] == size
