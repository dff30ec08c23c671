import argparse
import importlib
import json
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from thinktree import ScriptedModel


@pytest.fixture
def climbing(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    module = importlib.import_module("climbing")
    for split in ("train", "test"):
        rows = [f"{split} {at} {intent},{intent}" for intent in module.JOBS["intents"].INTENTS for at in range(10)]
        (tmp_path / f"banking77_{split}.csv").write_text("\n".join(["text,category", *rows]))
    return module


def labeller():
    """Under the prompt that it proposes, it labels all but one message rightly. With none wrong, a climb would end."""

    def reply(prompt, seed):
        if prompt == "train 6 card_arrival":
            return "cancel_transfer"
        if prompt.startswith(("train ", "test ")):
            return prompt if "Echo" in model.requests[-1].messages[0]["content"] else "card_arrival"
        assert '"test ' not in prompt  # no held-out message
        return f"The whole file:\n```\nEcho {seed}.\n```"

    model = ScriptedModel(reply)
    return model


def test_our_arms_get_equal_requests_and_a_second_sitting_buys_nothing(climbing, tmp_path):
    file, model = tmp_path / "climbing.csv", labeller()
    arguments = argparse.Namespace(seeds=1, jobs=["intents"], arms=climbing.OURS, requests=3, data=tmp_path, peers=None)
    arguments.parallel = 3
    climbing.complete(file, model, arguments)
    lines, bought = climbing.read(file), len(model.requests)
    assert [(line["start"], line["held_out"], line["requests"]) for line in lines] == [("0.1", "1", "3")] * 3
    climbing.complete(file, model, arguments)
    assert (climbing.read(file), len(model.requests)) == (lines, bought)


def test_a_peer_gets_neither_a_request_too_many_nor_a_held_out_example(climbing, tmp_path):
    model = climbing.Metered(labeller())
    job = climbing.JOBS["intents"](tmp_path, model)
    with climbing.serving(job, model, seed=0, requests=1) as url:

        def status(path, **body):
            try:
                response = urllib.request.urlopen(f"{url}/{path}", json.dumps(body).encode())
            except urllib.error.HTTPError as error:
                response = error
            with response:
                return response.status

        chats = [status("chat/completions", messages=[{"role": "user", "content": "Go."}]) for _ in range(2)]
        scores = [status("score", text="Echo.", names=names[:1]) for names in (job.tuning, job.held_out)]
    assert chats == scores == [200, 403]
