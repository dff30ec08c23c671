"""A plug-in is as good as a built-in: its fields are options everywhere."""

import sys

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.toy import fallible_server, never

import thinktree
from thinktree.bench import bench
from thinktree.serve import Service
from thinktree.serve.chat import read_chat
from thinktree.serve.errors import ApiError

SOURCE = """
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal
import thinktree

@dataclass
class Cull(thinktree.Search):
    'Only a few survive each step.'
    survivors: int = 1
    order: Literal["best", "worst"] = "best"
    log: str = ""

    async def search(self, run):
        frontier = [run.root]
        while frontier and not run.done:
            children = await run.expand(frontier, 4)
            await run.judge(children)
            frontier = run.keep_best(children, self.survivors)

@dataclass
class Wide(Cull):
    width: str = "very"

@dataclass
class Chatty(Cull):
    json: bool = False

@dataclass
class Seeded(Cull):
    seed: int = 3

@dataclass
class Needy(thinktree.Judge):
    bias: float

    async def score(self, run, nodes, temperatures):
        return [thinktree.Score(self.bias) for _ in nodes]
"""
POINTS = "[thinktree.methods]\ncull = culling:Cull\nwide = culling:Wide\nchatty = culling:Chatty\n"
POINTS += "seeded = culling:Seeded\nbroken = culling:Missing\n[thinktree.judges]\nneedy = culling:Needy\n"
GAME = {"task": "game24", "proposer": "legal", "judge": "oracle", "model": never}
FLAGS = ("4 9 10 13", "--task", "game24", "--proposer", "legal", "--judge", "oracle", "--json")


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (tmp_path / "culling.py").write_text(SOURCE)
    (info := tmp_path / "culling-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: culling\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    yield
    sys.modules.pop("culling", None)


def kept(result):
    return sum(node.fate == "kept" for node in result.tree.root.children)


def test_a_field_is_an_option_in_python():
    assert [kept(thinktree.solve("4 9 10 13", method="cull", survivors=n, **GAME)) for n in (None, 3)] == [1, 3]
    assert thinktree.load().about["method"] == "Only a few survive each step."
    with pytest.raises(thinktree.InputError, match="--survivors must be a whole number, not 'many'"):
        thinktree.solve("4 9 10 13", method="cull", survivors="many", **GAME)
    with pytest.raises(thinktree.InputError, match="Choose from: best, worst"):
        thinktree.solve("4 9 10 13", method="cull", order="any", **GAME)


def test_a_field_is_a_flag_that_help_lists_and_resume_keeps():
    assert "chatty, cull, seeded, wide: survivors (1)." in command("solve", "--help").out
    assert command("solve", *FLAGS, "--method", "cull", "--survivors", 3).json["settings"]["survivors"] == 3
    assert (command("resume").code, kept(thinktree.load())) == (0, 3)
    assert (command("resume", "--survivors", 2).code, kept(thinktree.load())) == (0, 2)
    assert "Did you mean --survivors?" in command("solve", *FLAGS, "--survivor").err


def test_a_field_of_a_task_file_is_a_flag(tmp_path):
    source = "from dataclasses import dataclass\nimport thinktree\n@dataclass\nclass T(thinktree.Task):\n"
    source += "    word: str = 'plain'\n    def goal(self, node):\n        return f'Be {self.word}.'\n"
    (tmp_path / "own.py").write_text(source)
    assert "Be brief." in command("solve", "?", "--task", tmp_path / "own.py", "--word", "brief", "--dry-run").out


def test_a_field_is_an_axis_of_a_bench(tmp_path):
    (tmp_path / "games.txt").write_text("4 9 10 13\n")
    with FakeServer(fallible_server) as server:
        line = ["bench", "--data", tmp_path / "games.txt", "--model", "openai:x", "--base-url", server.url, *FLAGS[1:]]
        line += ["--out", tmp_path / "out", "--no-controls", "--method", "cot", "--method", "cull"]
        arms = command(*line, "--survivors", 1, "--survivors", 3).json["arms"]
    nodes = {arm["name"]: arm["nodes"]["value"] for arm in arms}
    assert list(nodes) == ["cot", "cull survivors=1", "cull survivors=3"]
    assert nodes["cull survivors=1"] < nodes["cull survivors=3"]
    with pytest.raises(thinktree.InputError, match=r"--survivors is not an option of the method 'beam'"):
        bench(["4 9 10 13"], method="beam", survivors=2, out=tmp_path / "other", **GAME)


def test_a_field_is_an_option_of_a_request_unless_it_is_free_text():
    service = Service({"model": "openai:x", "base_url": "http://127.0.0.1:9/v1", "survivors": 2}, "off")

    def options(model, own):
        body = '{"messages": [{"role": "user", "content": "?"}], "model": "%s", "thinktree": %s}'
        return service.policy.options(read_chat((body % (model, own)).encode()))

    assert options("cull", "{}").items() >= {"method": "cull", "survivors": 2}.items()
    assert options("cull", '{"survivors": 3, "order": "worst"}').items() >= {"survivors": 3, "order": "worst"}.items()
    for own in ('{"log": "a.txt"}', '{"survivors": 5000}', '{"survivors": "3"}'):
        with pytest.raises(ApiError):
            options("cull", own)


def test_an_option_that_the_chosen_parts_do_not_take_is_named_with_them():
    for flag, value, takers in (
        ("--survivors", 3, "chatty, cull"),
        ("--proposers", "list,sample", "ab-mcts"),
        ("--exploration", 2, "mcts"),
    ):
        refused = command("solve", *FLAGS, "--method", "beam", flag, value)
        assert refused.code == 2
        assert f"{flag} is not an option of the method 'beam'. It is for --method {takers}" in refused.err
    assert command("solve", *FLAGS, "--method", "mcts", "--exploration", 2).err == ""


@pytest.mark.parametrize(
    ("method", "name", "code"), [("wide", "width", 2), ("chatty", "json", 2), ("seeded", "seed", 0)]
)
def test_a_clash_with_our_own_option_names_both(method, name, code):
    outcome = command("solve", *FLAGS, "--method", method)
    assert outcome.code == code
    assert f"The option '{name}' of the method '{method}' clashes with thinktree's own --{name}" in outcome.err


def test_a_field_with_no_default_must_be_given():
    with pytest.raises(thinktree.InputError, match="--bias is missing, and the judge 'needy' has no default"):
        thinktree.solve("4 9 10 13", **GAME | {"judge": "needy"})
    assert thinktree.solve("4 9 10 13", **GAME | {"judge": "needy", "bias": 0.25}).tree.nodes[1].value == 0.25
