"""How options are resolved, which are refused, and how what began under earlier rules goes on."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.release import Player

import thinktree
from thinktree.bench import bench
from thinktree.config import effects
from thinktree.config.arguments import JUDGES_SAMPLES, Arguments
from thinktree.config.resolution import resolve
from thinktree.config.session import Session
from thinktree.serve import Service

SERVER = ["--model", "openai:x", "--base-url", "http://127.0.0.1:9/v1"]  # a dry run calls nothing
GAME = ["4 9 10 13", "--task", "game24"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dry(*words):
    return command("solve", *words, *SERVER, "--dry-run", "--json")


def sources(*words):
    return {each["option"]: (each["value"], each["source"]) for each in dry(*words).json["options"]}


def test_each_value_comes_from_the_first_place_that_has_one():
    found = sources(*GAME, "--preset", "tout", "--branch", 2)
    assert found["branch"] == (2, "you")
    assert found["samples"] == (20, "the preset 'tout'")
    assert found["temperature"] == (0.7, "the default")
    found = sources(*GAME, "--method", "mcts")
    assert found["width"] == (2, "the method 'mcts'")
    assert found["branch"] == (12, "the task 'game24'")
    assert found["samples"] == (3, "the judge 'value'")
    assert sources("Why?", "--width", 2)["method"] == ("beam", "the task's tree search, since you set --width")


def test_a_dry_run_shows_no_idle_option_and_no_header():
    outcome = dry(*GAME, "--method", "cot", "--header", "X-Key: hunter2")
    assert not {"proposer", "judge", "depth", "width"} & {each["option"] for each in outcome.json["options"]}
    assert "hunter2" not in outcome.out


def test_a_dry_run_shows_each_proposers_prompt_and_a_likely_cost():
    prompts = dry(*GAME, "--method", "ab-mcts", "--proposers", "sample,list").json["prompts"]
    assert [prompt["proposer"] for prompt in prompts] == ["sample", "list", None]
    assert prompts[0]["messages"] != prompts[1]["messages"]
    question = dry("What is 17 * 23?").json
    assert 0 < question["likely"]["tokens"] < question["estimate"]["tokens"] / 7
    climb = dry("A short word?", "--minimize", "wc -c").json
    assert climb["estimate"] is None and climb["likely"]["tokens"] > 0


@pytest.mark.parametrize("method", ["self-consistency", "best-of-n", "guarded-vote"])
def test_samples_is_the_number_of_answers_and_leaves_the_judge_alone(method):
    options = {"method": method, "judge": "value", "samples": 6, "seed": 1, "store": False}
    calls = thinktree.solve("How many apples?", model=Player(False), **options).tree.calls
    assert [len(call.samples) for call in calls if call.role == "attempt"] == [6]
    assert {len(call.samples) for call in calls if call.role == "judge"} == {3}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--method cot --samples 6", "It is for --method self-consistency"),
        ("--method best-of-n --branch 2 --samples 6", "--branch has no effect beside --samples"),
        ("--method self-consistency --branch 2 --samples 6", "--branch has no effect beside --samples"),
        ("--depth 3", "--depth is not an option of the method 'cross-check'. It is for --method refine"),
        ("--method best-of-n --patience 3", "--patience is not an option"),
        ("--method cot --judge value", "--judge has no effect"),
        ("--method refine --proposer list", "--proposer is not an option"),
        ("--step-tokens 9", "--step-tokens is not an option"),
        ("--method beam --lists 2", "It is for --proposer list"),
        ("--judge random --samples 2", "--judge value, vote, consensus"),
        ("--judge random --judge-model openai:y", "It is for --judge value"),
        ("--method aggregate --samples 2", "--samples is not an option"),
        ("--escalate-below 0.5", "without --escalate-to"),
        ("--judge-price 1,2", "without --judge-model"),
        ("--precision fp32", "It is for an embedded model"),
        ("--tool-calls 3", "without --tools or --mcp"),
        ("--env HOME", "without --mcp, or 'thinktree improve'"),
        ("--check-seconds 3", "without --check"),
        ("--own-words 3", "It is for --task writing"),
        ("--minimize wc --min-confidence 0.5", "a score has no confidence"),
        ("--examples --check true", "--examples has no effect beside a check"),
        ("--reply whole --choices a,b", "--reply has no effect beside a check"),
        ("--method dfs --no-prune --threshold 0.3", "--threshold has no effect beside --no-prune"),
        ("--method tout-dfs --no-use-uncertainty --max-uncertainty 0.1", "beside --no-use-uncertainty"),
        ("--method aggregate --generations 1 --parents 2", "--parents has no effect with one generation"),
        ("--encoding cp1251", "--encoding has no effect"),
    ],
)
def test_an_option_with_no_effect_is_refused(words, said):
    outcome = dry("Why?", *words.split())
    assert outcome.code == 2
    assert said in outcome.err


@pytest.mark.parametrize(
    "words",
    [
        "--method io --branch 100",
        "--method best-of-n --branch 4",
        "--method guarded-vote --branch 2 --samples 6",
        "--method refine --depth 3",
        "--method cot --judge value --min-confidence 0.5",
        "--judge-model openai:y --judge-price 1,2",
        "--escalate-to openai:y --escalate-below 0.5",
        "--check true --check-seconds 3 --step-tokens 50 --method cot",
    ],
)
def test_an_option_with_an_effect_is_taken(words):
    assert dry("Why?", *words.split()).code == 0


def test_a_bench_refuses_only_what_no_arm_takes():
    Path("games.txt").write_text("4 9 10 13\n")
    line = ["bench", "--data", "games.txt", "--task", "game24", *SERVER, "--dry-run", "--method", "cot"]
    for option in (["--depth", 2], ["--width", 2], ["--proposer", "list"]):
        assert f"{option[0]} is not an option of the method 'cot'" in command(*line, *option).err
        assert command(*line, *option, "--method", "beam").code == 0


def test_a_server_refuses_only_what_no_request_could_use():
    model = {"model": "openai:x", "base_url": SERVER[-1]}
    assert Service(model | {"exploration": 2, "depth": 3}, "off").policy.defaults["depth"] == 3
    with pytest.raises(thinktree.InputError, match="--precision has no effect"):
        Service(model | {"precision": "fp32"}, "off")


@pytest.mark.parametrize("name", ["solve", "improve", "batch"])
def test_the_help_leads_with_ten_options(name):
    boxes = command(name, "--help").out.split("╭")[1:]
    flags = [re.findall(r"(?m)^│[ *]{1,4}--", box) for box in boxes]
    box, first = next((box, some) for box, some in zip(boxes, flags, strict=True) if some)
    assert "Most used" in box
    assert len(first) == 10


def test_a_run_of_the_old_format_keeps_the_meaning_of_its_options():
    """There, best-of-n took --branch as its answers, and gave --samples to the judge."""
    model = Player(False)
    run = thinktree.solve("How many apples?", model=model, method="best-of-n", branch=4, seed=1, store="s.db").run
    with contextlib.closing(sqlite3.connect("s.db", isolation_level=None)) as db:
        db.execute("UPDATE runs SET setup = json_set(json_remove(setup, '$.format'), '$.settings.samples', 2)")
        db.execute("UPDATE runs SET summary = json_set(summary, '$.settings.samples', 2)")
    for _ in range(2):  # the first stores it in today's format
        resumed = thinktree.resume(run, model=model, store="s.db")
        assert {(call.role, len(call.samples)) for call in resumed.tree.calls} == {("attempt", 4), ("judge", 2)}


def test_a_batch_that_began_under_an_option_that_is_now_refused_goes_on(monkeypatch):
    Path("in.csv").write_text("problem\nOne?\nTwo?\n")
    with FakeServer(lambda messages, seed: "Answer: 1") as server:
        line = ["batch", "--data", "in.csv", "--model", "openai:x", "--base-url", server.url, "--parallel", 1]
        line += ["--method", "cot", "--width", 2, "--store", "off"]
        with monkeypatch.context() as earlier:
            earlier.setattr(effects, "refuse_unused", lambda plan: None)
            command(*line, "--out", "out.csv", "--total-requests", 1)
        assert len(server.requests) == 1
        assert command(*line, "--out", "out.csv", "--total-requests", 9).code == 0
        assert len(server.requests) == 2
        assert "--width is not an option" in command(*line, "--out", "other.csv").err


def test_a_dry_run_of_improve_shows_a_proposer_that_reads_the_file_only_once():
    Path("m.py").write_text("def f(x):\n    return x - 1\n")
    line = ["m.py", "--check", "false", "--model", "local:no/such-1B", "--proposers", "rewrite,lines,edit"]
    prompts = command("improve", *line, "--dry-run", "--json").json["prompts"]
    assert [prompt["proposer"] for prompt in prompts] == ["rewrite", "lines", "edit"]


@pytest.mark.parametrize(
    ("model", "price"), [("model", "price"), ("judge_model", "judge_price"), ("escalate_to", "escalate_price")]
)
def test_a_price_for_a_model_object_is_refused(model, price):
    options = {"model": Player(False), model: Player(False), price: (1, 2)}
    with pytest.raises(thinktree.InputError, match="price has no effect on a Model of your own"):
        thinktree.solve("How many apples?", store=False, **options)


def test_an_embedded_judge_gets_the_options_of_embedded_models():
    options = {"model": "openai:x", "base_url": SERVER[-1], "judge_model": "local:no/such-1B"}
    plan = resolve(Arguments.of(options | {"precision": "fp32", "device": "cpu", "cache_mb": 7}), Session())
    judge = plan.judge_sampler.model
    assert (judge.precision, judge.device, judge.cache_mb, effects.unused(plan)) == ("fp32", "cpu", 7, {})


def test_an_option_that_does_not_reach_a_served_judge_is_refused():
    line = ["solve", "Why?", "--model", "local:no/such-1B", "--judge-model", "openai:x", "--dry-run"]
    line += ["--judge-base-url", SERVER[-1]]
    assert "--rpm has no effect on local:" in command(*line, "--rpm", 5).err
    assert command(*line, "--timeout", 5).code == 0


def test_a_dry_run_gives_the_temperature_that_is_sent():
    with FakeServer(lambda messages, seed: "Answer: 4") as server:
        command("solve", "2 + 2?", "--model", "openai:x", "--base-url", server.url, "--store", "off")
    prompts = dry("2 + 2?").json["prompts"]
    sent = {body["messages"][-1]["content"]: body["temperature"] for body in reversed(server.bodies)}
    assert prompts[0]["temperature"] == sent[prompts[0]["messages"][-1]["content"]] == 0


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ({"method": ["cot", "self-consistency", "beam"], "depth": 2}, {"depth": 2}),
        ({"method": "best-of-n", "branch": 2, JUDGES_SAMPLES: 4}, {"method": "best-of-n", "branch": 2, "samples": 4}),
    ],
)
@pytest.mark.parametrize("out", ["results", None])
def test_a_bench_of_an_earlier_version_goes_on_as_its_options_were_meant(meant, typed, out):
    Path("in.csv").write_text("question,answer\nOne?,1\n")
    with FakeServer(lambda messages, seed: "Answer: 1") as server:
        common = {"model": "openai:x", "base_url": server.url, "out": out, "store": False, "trees": 0}
        folder = bench("in.csv", **common, **meant).folder
        manifest = json.loads((folder / "bench.json").read_text())
        del manifest["sizes"]
        (folder / "bench.json").write_text(json.dumps(manifest))
        server.requests.clear()
        assert bench("in.csv", **common, **typed).folder == folder
        assert not server.requests
