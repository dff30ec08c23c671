"""The grid, shared samples, resuming, the cap, and failing problems."""

import asyncio
import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer, refuse

import thinktree
from thinktree import Budget, InputError, ScriptedModel
from thinktree.bench import bench, estimate, read_report

VOTES = ("--method", "cot", "--method", "self-consistency")


def arms(outcome):
    assert outcome.code == 0, outcome.err
    return {arm["name"]: arm for arm in outcome.json["arms"]}


def runs(folder):
    with Path(folder, "runs.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def results(folder):
    return {(r["row"], r["arm"], r["seed"]): (r["correct"], r["answer"], r["tokens"]) for r in runs(folder)}


def test_the_grid_crosses_only_the_options_that_a_method_uses():
    methods = ["cot", "beam", "dfs", "tout-beam width=2 spread=false"]
    planned = estimate(["4 9 10 13"], task="game24", model=ScriptedModel(["x"]), method=methods, width=[1, 5],
                       judge=["value", "oracle"], seed=[1, 2], controls=False)  # fmt: skip
    assert planned["arms"] == [
        "cot",
        *(f"beam judge={judge} width={width}" for judge in ("value", "oracle") for width in (1, 5)),
        "dfs judge=value",
        "dfs judge=oracle",
        "tout-beam width=2 spread=false judge=value",
        "tout-beam width=2 spread=false judge=oracle",
    ]
    assert planned["runs"] == 18


def test_the_likely_cost_is_near_that_of_replies_like_the_examples():
    reply = "13 - 9 = 4 (left: 4 4 10)\n10 - 4 = 6 (left: 4 6)\n4 * 6 = 24 (left: 24)\nAnswer: (13 - 9) * (10 - 4) = 24"
    options = {"task": "game24", "model": lambda prompt: reply, "method": "self-consistency"}
    planned, spent = estimate(["4 9 10 13"], controls=False, **options), thinktree.solve("4 9 10 13", **options).usage
    assert spent.tokens / 2 < planned["likely"]["tokens"] < min(2 * spent.tokens, planned["tokens"])


def test_a_vote_beats_one_chain_and_they_share_their_samples(run, server, sums):
    outcome = run("--data", sums(60), *VOTES, "--trees", 0, "--json")
    cot, vote = arms(outcome).values()
    assert server.billed == outcome.json["bought"]["requests"] == 60
    assert outcome.json["bought"]["tokens"] == server.tokens == round(60 * vote["tokens"]["value"])
    assert outcome.json["voting"][0]["accuracy"] == cot["accuracy"]
    assert outcome.json["voting"][-1]["accuracy"] == vote["accuracy"]
    assert vote["vs_cot"]["low"] > 0
    assert vote["pass_at_k"]["value"] >= vote["accuracy"]["value"] and vote["any_of_b"] is cot["pass_at_k"] is None
    assert outcome.json["verdict"]["use"] == "self-consistency"
    assert "60 problems x 2 arms" in outcome.err


def test_each_point_of_the_curve_is_what_a_vote_of_that_length_gives(run, sums):
    curve = run("--data", sums(25), "--method", "self-consistency", "--trees", 0, "--json").json["voting"]
    for chains in (2, 3, 5):
        alone = run("--data", sums(25), "--method", "self-consistency", "--samples", chains, "--json", out=f"{chains}")
        (arm,) = arms(alone).values()
        assert curve[chains - 1]["accuracy"] == arm["accuracy"]
        assert curve[chains - 1]["tokens"] == pytest.approx(arm["tokens"]["value"], abs=1)


def test_the_vote_is_lengthened_to_the_tokens_of_the_search(run, sums):
    options = ("--data", sums(6), "--method", "self-consistency", "--method", "beam depth=1 branch=2", "--json")
    matched = run(*options)
    beam, curve = arms(matched)["beam depth=1 branch=2"], matched.json["voting"]
    at = int(beam["vs_voting"]["chains"])
    assert 8 < at < len(curve) and curve[at - 1]["tokens"] <= beam["tokens"]["value"] <= curve[at]["tokens"]
    low, high = sorted(beam["accuracy"]["value"] - curve[i]["accuracy"]["value"] for i in (at - 1, at))
    assert low - 1e-9 <= beam["vs_voting"]["value"] <= high + 1e-9
    unmatched = run(*options, "--no-match", out="other")
    assert arms(unmatched)["beam depth=1 branch=2"]["vs_voting"] is None
    assert any("none is equal in tokens" in note for note in unmatched.json["notes"])


@pytest.mark.parametrize(("flag", "cap"), [("--total-tokens", 2000), ("--total-usd", 0.002), ("--total-requests", 9)])
def test_the_cap_holds_over_resumes_and_a_larger_one_finishes_the_same_bench(run, server, sums, flag, cap):
    options = ("--data", sums(40), *VOTES, "--answer-tokens", 20, "--price", "1,1", "--trees", 0, "--json")
    server.latency = 0.01
    for _ in range(2):
        capped = run(*options, flag, cap).json
        assert 0 < {"--total-tokens": server.tokens, "--total-usd": server.tokens / 1e6}.get(flag, server.billed) <= cap
        assert capped["stopped"] == "cap" and capped["problems"] + capped["unfinished"] == 40 > capped["problems"] > 0
        assert f"{capped['unfinished']} of 40 problems are unfinished" in capped["notes"][0]
    assert run(*options).json["problems"] == server.billed == 40
    run(*options, out="unbroken")
    assert results("out") == results("unbroken")


def test_problems_run_together(run, server, sums):
    server.latency = 0.1
    run("--data", sums(12), "--method", "cot", "--parallel", 6)
    assert 1 < server.peak <= 6


def test_a_failing_problem_counts_as_wrong_and_is_tried_again(run, server, sums):
    server.reply = lambda messages, seed: "Answer: " + str(3 * int(messages[-1]["content"].split()[2]))
    server.fault = lambda r: "What is 3 plus" in r.body["messages"][-1]["content"] and refuse(400, "No threes.")
    first = run("--data", sums(5), "--method", "cot", "--json")
    cot = arms(first)["cot"]
    assert (cot["runs"], cot["accuracy"]["value"], cot["failures"]["error"]) == (5, 0.8, 1)
    assert "Row 3 failed" in first.err and "No threes" in runs("out")[2]["error"]
    server.fault = None
    assert arms(run("--data", sums(5), "--method", "cot", "--json"))["cot"]["accuracy"]["value"] == 1
    assert server.billed == 5


@pytest.mark.parametrize("rows", [2, 200])
def test_a_server_that_refuses_everything_ends_the_bench(run, server, sums, rows):
    server.fault = lambda request: refuse(401, "Bad key.")
    outcome = run("--data", sums(rows), "--method", "cot")
    assert outcome.code == 3 and "Bad key" in outcome.err and len(server.requests) < 40


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_resumes_on_a_server_that_has_moved(run, server, sums, how):
    options = ["--data", str(sums(30)), "--method", "cot", "--parallel", "2", "--trees", "0"]
    with FakeServer(server.reply, latency=lambda request: 600 * (request.number >= 10)) as stalling:
        line = ["bench", *options, "--model", "openai:fake", "--base-url", stalling.url, "--out", "out"]
        with subprocess.Popen([sys.executable, "-m", "thinktree", *line], stderr=subprocess.PIPE) as process:
            try:
                while len(stalling.requests) < 12 and process.poll() is None:
                    time.sleep(0.02)
                billed = stalling.tokens
                assert "Another bench is using" in run(*options).err
            finally:
                process.send_signal(how)
            assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    stopped = read_report("out")
    assert stopped.summary["stopped"] == "interrupted"
    if how == signal.SIGINT:
        assert stopped.summary["bought"] == {"tokens": billed, "usd": None, "requests": 10}
        assert "2 requests got no reply" in " ".join(str(stopped).split())
    finished = run(*options, "--moved", "--json").json
    assert finished["problems"] == 30
    assert finished["unanswered"] == stopped.summary["unanswered"]
    assert server.billed == 20 and len(runs("out")) == 30


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("--method", "io"), "arms was"),
        (("--seed", 1), "seeds was [0], and is now [1]"),
        (("--temperature", 0.1), "temperature was 0.7, and is now 0.1"),
        (("--rows", "1-2"), "problems was 3"),
    ],
)
def test_a_folder_is_refused_for_other_settings(run, server, sums, change, named):
    run("--data", sums(3), "--method", "cot")
    before = Path("out/report.json").read_text()
    refused = run("--data", sums(3), "--method", "cot", *change)
    assert refused.code == 2 and named in refused.err and "another --out" in refused.err
    assert Path("out/report.json").read_text() == before and server.billed == 3


def test_one_servers_results_are_not_reported_as_anothers(run, server, sums):
    options = ("--data", sums(3), "--method", "cot")
    run(*options)
    before = Path("out/report.json").read_text()
    with FakeServer(server.reply) as other:
        refused = run(*options, url=other.url)
        assert refused.code == 2 and all(part in refused.err for part in (server.url, other.url, "--moved"))
        assert Path("out/report.json").read_text() == before
        assert run(*options, "--moved", url=other.url).code == run(*options, url=other.url).code == 0
    assert (server.billed, other.requests) == (3, [])


def test_an_address_that_gave_no_result_can_be_corrected(run, server, sums):
    options = ("--data", sums(3), "--method", "cot")
    with FakeServer(fault=lambda request: refuse(404, "No such model.")) as wrong:
        assert run(*options, url=wrong.url).code != 0
    assert run(*options, "--json").json["bought"]["requests"] == server.billed == 3


def test_a_folder_is_refused_for_edited_data_or_another_function():
    def bench_with(target, check=None):
        return bench([("2 + 2?", target)], model=ScriptedModel(["Answer: 4"]), method="cot", check=check, out="out")

    assert bench_with(4, lambda problem, answer: True).arms["cot"]["accuracy"]["value"] == 1
    with pytest.raises(InputError, match="fingerprint of the data"):
        bench_with(5)
    with pytest.raises(InputError, match="objects check"):
        bench_with(4, lambda problem, answer: False)


def test_python_takes_functions_and_works_inside_a_running_loop():
    async def notebook():
        return bench(
            ["Say yes.", "Say no."],
            model=lambda messages: "yes",
            check=lambda problem, answer: answer in problem,
            method=["cot", {"method": "refine", "depth": 2}],
            total=Budget(requests=50),
        )

    report = asyncio.run(notebook())
    assert [arm["accuracy"]["value"] for arm in report.arms.values()] == [0.5, 0.5]
    assert report.verdict.startswith("The data cannot yet tell") and report.verdict in str(report)
    stored = [thinktree.load(run["run"], store=report.folder / "store.db").problem for run in report.runs()]
    assert stored == ["Say yes."] * 2 + ["Say no."] * 2


def test_a_dry_run_calls_and_writes_nothing_and_its_estimate_covers_the_bill(run, server, sums):
    options = ("--data", sums(4), "--price", "1,2", "--depth", 1, "--trees", 0, "--json")
    planned = run(*options, "--dry-run").json
    assert planned["arms"] == ["cot", "self-consistency", "cross-check", "beam"]
    assert not server.requests and not Path("out").exists()
    bought = run(*options).json["bought"]
    assert 0 < bought["tokens"] <= planned["tokens"] and 0 < bought["usd"] <= planned["usd"]


def test_the_likely_cost_is_told_after_a_few_problems(run, server, sums):
    done = run("--data", sums(20), "--depth", 1, "--trees", 0, "--no-match")
    likely = int(done.err.partition("it will likely cost ")[2].split()[0].replace(",", ""))
    assert server.tokens / 2 < likely < server.tokens * 2


def test_no_key_or_header_reaches_the_folder(run, sums, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    assert run("--data", sums(1), "--method", "cot", "--header", "X-Team: very-secret").code == 0
    assert not [file for file in Path("out").rglob("*.*") if b"very-secret" in file.read_bytes()]


def test_a_folder_of_format_1_still_opens_and_a_newer_one_is_refused():
    shutil.copytree(Path(__file__).with_name("format1"), "old")
    summary = command("bench", "--out", "old", "--json").json
    beam = next(arm for arm in summary["arms"] if arm["name"] == "beam")
    assert (summary["problems"], summary["seeds"], beam["runs"]) == (3, [0, 1], 6)
    assert beam["judge"]["auc"] is not None and beam["vs_voting"] and len(runs("old")) == 6 * len(summary["arms"])
    manifest = Path("old/bench.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    assert "newer thinktree" in command("bench", "--out", "old").err
    manifest.write_text("{")
    assert command("bench", "--out", "old").code == 2


def test_the_report_says_which_runs_their_budget_cut_short(tmp_path):
    model = ScriptedModel(["We count them. " * 150 + "\nAnswer: 1"])
    report = bench([("One?", 1)], model=model, method=["cot", "self-consistency"], budget_tokens=3000, out=tmp_path)
    assert {name: arm["stopped_by_budget"] for name, arm in report.arms.items()} == {"cot": 0, "self-consistency": 1}
    assert any("cut some short: 1 of 1 of self-consistency" in note for note in report.summary["notes"])


def test_a_bench_in_which_nothing_is_right_points_at_the_targets_and_the_check(run, sums, tmp_path):
    (tmp_path / "words.jsonl").write_text('{"question": "What is 1 plus 2?", "answer": "drei"}\n')
    for data, hopeless in ((tmp_path / "words.jsonl", True), (sums(4), False)):
        notes = run("--data", data, "--method", "self-consistency", "--json", out=data.stem).json["notes"]
        assert any("No run held a right answer" in note for note in notes) == hopeless


def test_a_preset_s_search_takes_the_place_of_the_task_s(run, tmp_path):
    (tmp_path / "puzzles.txt").write_text("4 9 10 13\n")
    plan = run("--task", "game24", "--data", tmp_path / "puzzles.txt", "--preset", "mctot", "--dry-run", "--json").json
    assert [name for name in plan["arms"] if not name.startswith("no model")] == ["cot", "self-consistency", "mcts"]
