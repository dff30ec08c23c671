"""Servers that reason in secret, or sample as they like."""

import pytest
from support.fake_server import FakeServer, edit

from thinktree import solve


def ask(server, model="openai:fake", **options):
    return solve("How many?", model=model, base_url=server.url, store=False, seed=0, **options)


def test_a_model_that_spends_its_limit_on_hidden_reasoning_is_given_room():
    def starved(reply):
        reply["choices"][0].update(finish_reason="length", message={"content": "First we"})
        reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 760}

    with FakeServer(lambda *_: "Answer: 4", fault=lambda r: r.body["max_tokens"] < 4000 and edit(starved)) as server:
        assert ask(server, method="cot").answer == "4"


def test_equal_long_samples_are_a_sign_that_temperature_is_ignored(caplog):
    with FakeServer(lambda *_: "Let me think. " * 40 + "\nAnswer: 4") as server:
        ask(server, method="self-consistency")
    assert "may ignore the temperature" in caplog.text


@pytest.mark.parametrize("model", ["deepseek:deepseek-reasoner", "gemini:gemini-3.1-flash-lite"])
def test_a_method_that_needs_temperature_is_warned_where_it_is_known_to_be_ignored(model, caplog):
    with FakeServer(lambda *_: "likely") as server:
        ask(server, model, method="tout-beam", depth=1, samples=4)
    assert "takes no temperature" in caplog.text and not any("n" in body for body in server.bodies)
