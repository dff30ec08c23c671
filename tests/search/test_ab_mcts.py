import asyncio
import itertools
from collections import Counter

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer
from support.toy import Drawn, Shuffled, Table, expanded, fallible_server, search_drawn, shape

from thinktree import ScriptedModel, solve


def climbing(gain):
    """Writes scores: a fresh one at random, and a revision `gain` above the one that it is shown."""

    def script(prompt, seed):
        tried = prompt.split("This answer was tried:\n```\n")[1:]
        return f"{min(max(float(tried[-1].split()[0]) + gain, 0.01), 0.99) if tried else 0.5:.2f} #{seed}"

    return ScriptedModel(script)


def score(problem, answer):
    return float(answer.split()[0])


def test_it_goes_deeper_where_revisions_pay_and_wider_where_they_do_not():
    def fresh(gain):
        options = {"method": "ab-mcts", "check": score, "steps": 60, "depth": 9, "store": False}
        return sum(
            len(solve("Go.", model=climbing(gain), seed=seed, **options).tree.root.children) for seed in range(5)
        )

    assert 2 * fresh(0.2) < fresh(-0.4)


def test_it_learns_which_model_to_ask():
    poor, good = (ScriptedModel(lambda prompt, seed, value=value: f"{value} #{seed}") for value in (0.1, 0.9))
    poor.name, good.name = "poor", "good"
    result = solve("Go.", method="ab-mcts", models=[poor, good], check=score, steps=60, seed=0)
    authors = Counter(node.author for node in result.tree.nodes[1:])
    assert authors["good"] > 4 * authors["poor"] > 0 and result.best.author == "good"


def test_it_lists_a_states_moves_once_and_ends_when_nothing_is_left():
    result = search_drawn({"root": "a b", "a": "c", "b": "d"}, Table(a=0.9, b=0.1, c=0.5, d=0.5), method="ab-mcts")
    assert sorted(expanded(result)[:5]) == ["a", "b", "c", "d", "root"] and result.nodes == 5


def test_a_writer_that_only_repeats_itself_is_given_up():
    model = ScriptedModel(["a"])
    result = solve("root", task=Drawn({"root": "a"}), method="ab-mcts", judge=Table(a=0.5), model=model, steps=200)
    assert result.stopped == "finished" and len(model.requests) < 25


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("proposers", [["sample", "list"], ["list", "sample"]])
def test_each_proposer_has_a_first_turn_in_the_order_given(proposers, seed):
    model = ScriptedModel(["4 + 9 = 13 (left: 10 13 13)"])
    options = {"task": "game24", "method": "ab-mcts", "width": 1, "steps": 2, "judge": "random", "store": False}
    solve("4 9 10 13", model=model, proposers=proposers, seed=seed, **options)
    listed = ["List up to" in request.messages[-1]["content"] for request in model.requests]
    assert listed[0] == (proposers[0] == "list") and (not listed[0]) in listed


def test_a_waves_requests_fly_together_across_models_and_proposers():
    flying, most = set(), []

    class Slow(Shuffled):
        async def complete(self, request):
            flying.add(mark := (self.name, "List up to" in request.messages[-1]["content"]))
            await asyncio.sleep(0.001)
            most.append(len(flying))
            flying.discard(mark)
            return await super().complete(request)

    def run(order):
        models = [Slow(order), Slow(order + 1)]
        models[1].name = models[1].identity = "other"
        options = {"task": "game24", "method": "ab-mcts", "width": 16, "steps": 32, "judge": "random", "store": False}
        return shape(solve("4 9 10 13", models=models, proposers=["sample", "list"], seed=3, **options))

    assert all(first == second for first, second in itertools.pairwise(map(run, range(3))))
    assert max(most) == 4


def test_several_models_on_the_command_line_share_a_server_and_resume():
    with FakeServer(fallible_server) as server:
        line = ["solve", "4 9 10 13", "--task", "game24", "--method", "ab-mcts", "--models", "openai:a,openai:b"]
        first = command(*line, "--base-url", server.url, "--steps", 8, "--seed", 1, "--json").json
        assert {body["model"] for body in server.bodies} == {"a", "b"} and first["settings"]["model"] == "openai:a"
        again = command("resume", "--json").json
        assert (again["nodes"], again["paid"]["requests"]) == (first["nodes"], 0)
        assert "by openai:b" in command("show").out
        refused = command(*line, "--base-url", server.url, "--budget-usd", 1, "--price", "1,1")
        assert refused.code == 2 and "price of openai:b" in refused.err
