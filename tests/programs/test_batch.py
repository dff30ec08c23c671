import csv
import datetime
import json
import subprocess
import sys
import time
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer, refuse

from thinktree import Budget, InputError, ScriptedModel, load, solve_many
from thinktree.batch import batch


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(prompt, seed=0):
    if "boom" in prompt:
        raise RuntimeError("boom")
    return "Answer: " + prompt.partition("\n")[0].upper()


def read(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines()))


def test_results_come_in_order_and_a_failure_stops_no_other():
    model = ScriptedModel(echo)
    results = solve_many(["a", "boom", "", "b", "a"], model=model, method="cot", store=False)
    assert [r.answer or r.stopped for r in results] == ["A", "error", "error", "B", "A"]
    assert len(model.requests) == 3


def test_the_total_holds_over_all_problems():
    model = ScriptedModel(echo)
    results = solve_many([f"p{n}" for n in range(50)], model=model, method="cot", total=Budget(requests=7), store=False)
    assert len(model.requests) == 7 and sorted(r.stopped for r in results) == ["budget"] * 43 + ["finished"] * 7


def test_the_output_keeps_the_input_and_its_text():
    text = 'May\r\n\r\nId;Body;Status\r\n007;"=cmd {x}; é";open\r\n2;boom;o\r\n3;;\r\n-4;"=cmd {x}; é";shut\r\n'
    Path("in.csv").write_bytes(text.encode("utf-16"))
    tally = batch("in.csv", "out.csv", template="{body}", model=ScriptedModel(echo), method="cot")
    rows = list(csv.reader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()[2:], delimiter=";"))
    assert [row[:5] for row in rows] == [
        ["Id", "Body", "input_Status", "answer", "status"],
        ["007", "=cmd {x}; é", "open", "'=CMD {X}; É", "answered"],
        ["2", "boom", "o", "", "error"],
        ["3", "", "", "", "error"],
        ["-4", "=cmd {x}; é", "shut", "'=CMD {X}; É", "answered"],
    ]
    assert (tally.done, tally.errors) == (4, 2) and load(rows[1][-1]).answer == "=CMD {X}; É"


def test_each_form_is_read_and_written_with_its_types():
    rows = [{"problem": "=a", "zip": "02134", "n": 3, "x": 1.5}, {"problem": "b", "zip": "1", "n": 4, "x": 2.5}]
    Path("0.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for source, out in (("0.jsonl", "1.xlsx"), ("1.xlsx", "2.parquet"), ("2.parquet", "3.jsonl")):
        batch(source, out, model=ScriptedModel(echo), method="cot", store=False)
    last = [json.loads(line) for line in Path("3.jsonl").read_text().splitlines()]
    assert [{name: row[name] for name in rows[0]} for row in last] == rows
    assert [last[0][name] for name in ("answer", "input_answer", "input_input_answer")] == ["=A"] * 3
    assert openpyxl.load_workbook("1.xlsx").active["A2"].data_type == "s"


def test_dates_and_mixed_columns_survive():
    pyarrow.parquet.write_table(pyarrow.table({"problem": ["a"], "day": [datetime.date(2020, 1, 2)]}), "in.parquet")
    batch("in.parquet", "out.xlsx", model=ScriptedModel(echo), method="cot")
    assert openpyxl.load_workbook("out.xlsx").active["B2"].value.day == 2
    Path("in.jsonl").write_text('{"problem": "a", "id": 1}\n{"problem": "b", "id": "x", "more": [1]}')
    batch("in.jsonl", "out.parquet", model=ScriptedModel(echo), method="cot")
    assert pyarrow.parquet.read_table("out.parquet").select(["id", "more"]).to_pydict() == {
        "id": ["1", "x"],
        "more": [None, [1]],
    }


def line(server, out="out.csv"):
    return [
        "batch",
        "--data",
        "in.csv",
        "--out",
        out,
        "--template",
        "{body}",
        "--method",
        "cot",
        "--model",
        "openai:fake",
        "--base-url",
        server.url,
    ]


def test_a_cap_and_failed_rows_are_gone_on_from():
    Path("in.csv").write_text("body\n" + "".join(f"row {n}\n" for n in range(20)))
    broken = {"row 3\n"}

    def fault(request):
        return request.body["messages"][-1]["content"][:6] in broken and refuse(400, "No.")

    with FakeServer(lambda messages, _: echo(messages[-1]["content"]), fault=fault) as server:
        capped = command(*line(server), "--total-requests=10", "--parallel=1")  # or the rows race for those ten
        assert "With a larger one" in capped.err
        assert {row["status"] for row in read("out.csv")} == {"answered", "error", "unfinished"}
        broken.clear()
        assert command(*line(server)).code == 0
    assert [row["answer"] for row in read("out.csv")] == [f"ROW {n}" for n in range(20)] and server.billed == 20


def test_killed_half_way_it_ends_with_the_same_file_and_buys_again_only_what_was_in_flight():
    Path("in.csv").write_text("body\n" + "".join(f"row {n}\n" for n in range(300)))
    with FakeServer(lambda messages, _: echo(messages[-1]["content"]), latency=0.02) as server:
        with subprocess.Popen([sys.executable, "-m", "thinktree", *line(server)]) as process:
            while server.billed < 150 and process.poll() is None:
                time.sleep(0.005)
            process.kill()
        assert not Path("out.csv").exists()
        command(*line(server))
        assert server.billed <= 300 + 16
        command(*line(server, "whole.csv"), "--store", "other.db")
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_a_server_that_refuses_everything_ends_the_batch():
    Path("in.csv").write_text("body\n" + "".join(f"row {n}\n" for n in range(300)))
    with FakeServer(fault=lambda _: refuse(401, "Wrong key.")) as server:
        assert command(*line(server)).code == 3
    assert len(server.requests) < 50


@pytest.mark.parametrize(
    ("out", "template", "message"),
    [
        ("out.csv", "{text}", "no such column. It has: id, body"),
        ("in.csv", "{body}", "is the input"),
        ("out.doc", "{body}", "Cannot tell how"),
        ("out.csv", "Why?", "names no column"),
        ("out.csv", None, "Say what to ask"),
        ("no/out.csv", "{body}", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_bought(out, template, message):
    Path("in.csv").write_text("id,body\n1,a\n")
    with pytest.raises(InputError, match=message):
        batch("in.csv", out, template=template, model=(model := ScriptedModel(echo)))
    assert (model.requests, [path.name for path in Path().glob("*.csv*")]) == ([], ["in.csv"])


def test_a_dry_run_shows_the_first_rows_prompt_and_neither_calls_nor_writes():
    Path("in.csv").write_text("body\nIt crashes\nRefund me\n")
    with FakeServer() as server:
        line = ["--data=in.csv", "--out=out.csv", "--model=openai:x", "--base-url", server.url, "--dry-run"]
        outcome, wrong = (command("batch", *line, f"--template=Team? {{{name}}}") for name in ("body", "text"))
    assert outcome.code == 0 and "Team? It crashes" in outcome.out and "the first of 2 rows" in outcome.out
    assert wrong.code == 2 and not server.requests and not [*Path().glob("*out.csv*")]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--out=in.csv", "is the input"),
        ("--out=out.doc", "out.doc"),
        ("--out=out.csv --total-usd=1", "needs the price"),
    ],
)
def test_a_dry_run_refuses_what_the_batch_would(line, said):
    Path("in.csv").write_text("question\na\n")
    with FakeServer() as server:
        outcome = command(
            "batch", "--data=in.csv", "--model=openai:x", "--base-url", server.url, "--dry-run", *line.split()
        )
    assert outcome.code == 2 and said in outcome.err
