"""What a judge found without a model is an observation: a resumed run gets it from the store."""

import random

import pytest

import thinktree
from thinktree.judges.trained import Trained

GAME = {"task": "game24", "proposer": "legal", "depth": 2, "width": 2, "seed": 0}


def values(result):
    return [node.score for node in result.tree]


def play(judge, **options):
    return thinktree.solve("4 9 10 13", judge=judge, model=lambda messages: "", **GAME | options)


def resume(result, judge):
    return thinktree.resume(result.run, judge=judge, model=lambda messages: "")


@pytest.mark.parametrize("options", [{"method": "beam"}, {"method": "tout-beam", "adaptive": True, "samples": 6}])
def test_a_function_is_not_called_again(options):
    calls, chance = [], random.Random(0)

    def judge(problem, steps):
        calls.append(steps)
        return chance.random()

    first = play(judge, **options)
    assert len(calls) == sum(len(score.samples) for score in values(first) if score) > 0
    calls.clear()
    assert values(resume(first, judge)) == values(first)
    assert calls == []


def test_another_function_is_asked():
    def low(problem, steps):
        return 0.25

    def high(problem, steps):
        return 0.75

    assert {score.value for score in values(resume(play(low), high)) if score} == {0.75}


def test_a_trained_network_is_run_again_only_if_its_weights_changed():
    class Network:
        waves = 0

        async def load(self):
            pass

        async def rewards(self, texts, draws, seed):
            self.waves += 1
            return [[self.waves + at / 100 for at, _ in enumerate(texts)]]

    network = Network()
    first = play(Trained(network, "judge", version="1"))
    waves = network.waves
    assert values(resume(first, Trained(network, "judge", version="1"))) == values(first)
    assert network.waves == waves > 0
    assert values(resume(first, Trained(network, "judge", version="2"))) != values(first)
