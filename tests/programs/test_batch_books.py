"""A batch loses no work, keeps true accounts, and returns no answer of other settings."""

import csv
import functools
import json
import os
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from support import stored_runs as frozen
from support.command import thinktree as command
from support.fake_server import FakeServer

from thinktree import Budget, InputError, ModelError, ScriptedModel, load, solve_many
from thinktree.batch import batch
from thinktree.batch.streak import Streak
from thinktree.checks.sources import sources
from thinktree.core.errors import StoreError

OUT = Path("out.csv")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(range(4))


def write_rows(numbers):
    Path("in.csv").write_text("question\n" + "".join(f"row {n}\n" for n in numbers))


def run(out=OUT, model=None, **options):
    return batch("in.csv", out, model=model or ScriptedModel(lambda *_: "Answer: yes"), **{"method": "cot"} | options)


def column(name):
    return [row[name] for row in csv.DictReader(OUT.read_text(encoding="utf-8-sig").splitlines())]


def ask(server, *words):
    line = ["--data=in.csv", "--out=out.csv", "--method=cot", "--model=openai:fake", "--base-url", server.url]
    return command("batch", *line, "--json", *words)


def test_an_unrelated_file_is_replaced_only_with_overwrite():
    OUT.write_text("mine")
    with FakeServer(lambda *_: "Answer: yes") as server:
        for outcome in (ask(server), ask(server, "--dry-run")):
            assert outcome.code == 2 and "--overwrite" in outcome.err
        assert (OUT.read_text(), server.requests, list(Path().glob(".out*"))) == ("mine", [], [])
        assert ask(server, "--overwrite").code == ask(server).code == 0
    assert column("answer") == ["yes"] * 4


def test_each_row_has_its_confidence():
    run(method="self-consistency")
    assert [float(each) for each in column("confidence")] == [load(each).confidence for each in column("run")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [line.replace("yes", "no") for line in lines],
        lambda lines: [lines[0] + ",note", *lines[1:]],
        lambda lines: [lines[0], *reversed(lines[1:])],
    ],
)
def test_edits_are_kept(edit):
    run()
    edited = "\n".join(edit(OUT.read_text().splitlines()))
    OUT.write_text(edited)
    with pytest.raises(InputError, match="has been changed"):
        run()
    assert OUT.read_text() == edited


def test_a_file_that_was_only_saved_again_goes_on():
    run(total=Budget(requests=2))
    rows = list(csv.reader(OUT.read_text().splitlines()))
    with OUT.open("w", encoding="utf-8-sig") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    assert run().answered == 4


def test_an_output_without_its_progress_file_is_kept():
    run()
    Path(".out.csv.progress").unlink()
    with pytest.raises(InputError, match="no record"):
        run()


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_edit_during_the_batch_is_kept_and_so_are_the_answers(overwrite):
    with pytest.raises(InputError, match="while the batch ran"):
        run(on_progress=lambda _: OUT.write_text("mine"), overwrite=overwrite)
    assert OUT.read_text() == "mine"
    model = ScriptedModel(lambda *_: "Answer: no")
    assert run(model=model, overwrite=True).answered == 4 and not model.requests


def test_a_second_batch_is_refused_also_through_a_link():
    Path("link.csv").symlink_to(OUT)

    def second(_):
        with pytest.raises(StoreError, match="Another batch"):
            run("link.csv")

    assert run(on_progress=second).answered == 4


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_mode_and_links_are_kept(link):
    real = Path("real.csv") if link else OUT
    real.touch(0o600)
    if link:
        link(real, OUT)
    run()
    assert real.samefile(OUT) and column("answer") == ["yes"] * 4
    assert {path.stat().st_mode & 0o777 for path in (real, *Path().glob(".*.progress"))} == {0o600}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_input_is_never_the_output(link):
    link("in.csv", OUT)
    with pytest.raises(InputError, match="is the input"):
        run(overwrite=True)


@pytest.mark.parametrize(
    ("numbers", "lost"), [([3, 2, 1, 0, 9], 0), ([0, 9, 2, 3], 0), ([0, 1], 2), ([5, 6, 7, 8], 4), ([1, 2, 3, 4], 1)]
)
def test_answered_rows_that_the_input_lacks_are_kept(numbers, lost):
    run()
    write_rows(numbers)
    if lost:
        with pytest.raises(InputError, match=f"answers to {lost} row"):
            run()
    else:
        assert run().answered == len(numbers)


def test_other_options_neither_reset_the_total_nor_undo_answers():
    with FakeServer(lambda *_: "Answer: yes") as server:
        ask(server, "--total-requests=6")
        before = OUT.read_bytes()
        for seed in (1, 2):
            outcome = ask(server, "--total-requests=6", "--seed", seed)
            assert outcome.code == 2 and "left as it was" in outcome.err and OUT.read_bytes() == before
        assert len(server.requests) == 6
        assert ask(server, "--seed=1").code == 0 and len(server.requests) == 8


def test_another_server_is_asked_itself():
    with FakeServer(lambda *_: "Answer: old") as old, FakeServer(lambda *_: "Answer: new") as new:
        ask(old)
        assert ask(new).code == 0 and column("answer") == ["new"] * 4
        assert ask(old).code == 0 and column("answer") == ["old"] * 4 and len(old.requests) == 4


def test_an_unknown_price_is_not_zero_and_a_later_one_buys_nothing_again():
    with FakeServer(lambda *_: "Answer: yes") as server:
        assert ask(server).json["usd"] is None
        write_rows(range(5))
        later = ask(server, "--price=1000000,1000000", "--total-usd=1").json
        assert (later["usd"], later["answered"], len(server.requests)) == (None, 4, 4)


@pytest.mark.parametrize("changed", ["check.py", "helper.py", "allowed"])
def test_a_changed_check_gives_new_verdicts(changed):
    write_rows([0])
    Path("check.py").write_text("import sys, helper\nsys.exit('yes' not in open(sys.argv[1]).read())")
    Path("helper.py").write_text("")
    Path("allowed").write_text("yes")
    check = f"{sys.executable} -B check.py allowed"
    assert run(check=check).answered == 1
    Path(changed).write_text("raise SystemExit(1)")
    with pytest.raises(ModelError, match="No row got an answer"):
        run(check=check)
    assert column("status") == ["no_answer"]


def test_a_check_is_known_by_what_it_holds_and_not_by_its_notes():
    def among(allowed):
        return lambda problem, answer: answer in allowed

    def noting(calls):
        return lambda problem, answer: calls.append(answer)

    def of(check):
        return sources(check, Path())

    assert of(among({"a"})) == of(among({"a"})) != of(among({"b"}))
    assert of(functools.partial(among, 1)) != of(functools.partial(among, 2))
    assert of(noting([])) == of(noting(["a"]))
    assert of("cat > in.csv; grep a ./in.csv") == []


def test_rows_with_no_answer_are_counted_stop_the_batch_and_fail():
    write_rows(range(40))
    with FakeServer(lambda *_: "") as server:
        outcome = ask(server, "--parallel=1")
    assert outcome.code == 1 and "0 of 40 rows done" in outcome.err and "10 got no answer" in outcome.err
    assert column("status") == ["no_answer"] * 10 + ["unfinished"] * 30


def test_solve_many_stops_early_too():
    results = solve_many([f"p{n}" for n in range(40)], model=ScriptedModel(lambda *_: ""), method="cot", parallel=1)
    assert results[0].stopped == "finished" and {result.stopped for result in results[12:]} == {"error"}


@pytest.mark.parametrize(("before", "hopeless"), [([True] * 50, True), ([False, False, True] * 20, False)])
def test_a_streak_is_judged_by_how_hard_the_problems_have_been(before, hopeless):
    streak = Streak(parallel=4)
    for answered in [*before, *[False] * 14]:
        streak.add(answered, bought=True)
    assert streak.hopeless is hopeless


def test_corrections_to_a_released_output_are_kept(tmp_path):
    frozen.write_files(tmp_path)
    frozen.unpack("routed.csv.progress", ".routed.csv.progress", tmp_path)
    corrected = frozen.unzipped("routed.csv").replace(b"bugs,answered", b"billing,answered")
    Path("routed.csv").write_bytes(corrected)
    with FakeServer() as server:
        outcome = command(*frozen.BATCH, "--base-url", server.url)
    assert outcome.code == 2 and Path("routed.csv").read_bytes() == corrected


@pytest.mark.parametrize("option", ["--output-schema", "--schema"])
def test_a_changed_schema_file_gives_new_answers(option):
    with FakeServer(lambda messages, seed: '"late"' if "late" in str(messages) else '"early"') as server:
        for label in ("early", "late"):
            Path("schema.json").write_text(json.dumps({"type": "string", "enum": [label]}))
            assert ask(server, option, "schema.json").code == 0
            assert column("answer") == [label] * 4


@pytest.mark.parametrize("text", ["1.10", '"late"', "null"])
def test_a_string_answer_is_written_as_it_was_given(text):
    run(model=ScriptedModel(lambda *_: json.dumps({"answer": text})), output_schema={"type": "string"})
    assert column("answer") == [text] * 4


def test_an_empty_column_of_ours_has_a_type_in_parquet():
    run("out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["agreement"].type == pyarrow.float64()
