"""A crossword behind a server that keeps a reply to a pattern."""

import random
import re

import pytest
from support.client import ask, request
from support.fake_server import FakeServer, send

import thinktree
from thinktree import InputError
from thinktree.bench import bench
from thinktree.models.server import ServerModel
from thinktree.tasks.crossword import Crossword

CLUES = "\n".join(f"Clue {letter}" for letter in "abcdefghij")
SEARCH = {"task": "crossword", "judge": "random", "steps": 4, "seed": 0}
PATTERN_IN = {
    "vllm": lambda body: body["structured_outputs"]["regex"],
    "sglang": lambda body: body["regex"],
    "llamacpp": lambda body: re.sub('^root ::=|[" ]', "", body["grammar"]),
}


def keeping_to(pattern_in):
    def fault(received):
        dice, choices = random.Random(received.body["seed"]), []
        for _ in range(received.body.get("n", 1)):
            word = re.sub(r"\[a-z\]", lambda _: dice.choice("abc"), pattern_in(received.body))
            token = {"token": word, "logprob": -3 * dice.random(), "top_logprobs": []}
            choices.append({"message": {"content": word}, "finish_reason": "stop", "logprobs": {"content": [token]}})
        return send({"choices": choices})

    return fault


@pytest.mark.parametrize("provider", PATTERN_IN)
def test_each_server_gets_the_pattern_in_its_own_field(provider):
    with FakeServer(fault=keeping_to(PATTERN_IN[provider])) as server:
        result = thinktree.solve(CLUES, model=f"{provider}:fake", base_url=server.url, **SEARCH)
        asked = [(body["messages"][-1]["content"], PATTERN_IN[provider](body)) for body in server.bodies]
        assert thinktree.resume(result.run).nodes == result.nodes
    words = result.tree.nodes[1:]
    assert len(words) >= 10 and all(node.fate != "illegal" for node in words)
    assert any(pattern != "[a-z]" * 5 for _, pattern in asked)
    assert len(set(asked)) == len(asked) == len(server.requests)
    first = [node.confidence for node in result.tree.root.children]
    assert first == sorted(first, reverse=True)


@pytest.mark.parametrize("options", [{"model": "openai:fake"}, {"model": "vllm:fake", "reasoning_effort": "low"}])
def test_other_servers_and_models_that_reason_write_lists(options):
    with FakeServer(lambda messages, seed: "h1. ABCDE") as server:
        assert thinktree.solve(CLUES, base_url=server.url, **options, **SEARCH).settings["proposer"] == "list"
        with pytest.raises(InputError, match="--proposer list"):
            thinktree.solve(CLUES, base_url=server.url, proposer="fitting", **options, **SEARCH)


def test_a_run_and_a_bench_that_began_with_lists_go_on_with_them(monkeypatch, tmp_path):
    monkeypatch.setattr("thinktree.bench.plots.figures", lambda summary: {})
    defaults = Crossword.defaults
    with FakeServer(lambda messages, seed: "h1. ABCDE") as server:
        options = {"model": "vllm:fake", "base_url": server.url, **SEARCH}
        compared = options | {"method": ["cot", "dfs"], "out": tmp_path / "out", "trees": 0}
        with monkeypatch.context() as earlier:
            earlier.setattr(Crossword, "defaults", lambda task, small: defaults(task, small) | {"proposer": "list"})
            began = thinktree.solve(CLUES, **options)
            bench([(CLUES, "A" * 25)], **compared)
        sent = len(server.requests)
        assert thinktree.resume(began.run).settings["proposer"] == "list"
        assert bench([(CLUES, "A" * 25)], **compared).summary["problems"] == 1
    assert len(server.requests) == sent


def test_a_pattern_that_cannot_be_put_as_a_grammar_is_refused():
    with FakeServer() as server, pytest.raises(InputError, match="only letters"):
        ask(ServerModel("llamacpp", "fake", base_urls=[server.url]), request("Hi.")._replace(grammar={"regex": "a+"}))
    assert server.requests == []
