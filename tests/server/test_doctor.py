import json

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer, edit, refuse

from thinktree.cli import main


def talk(messages, seed):
    return "Yes" if "yes or no" in messages[-1]["content"] else " ".join(f"w{seed}-{at}" for at in range(20))


def odds(messages):
    return {"Yes": -0.1, "No": -3.0}


def doctor(*servers, options=("--json",), model="openai:fake"):
    return main(["doctor", "--model", model, *(f"--base-url={server.url}" for server in servers), *options])


def findings(capsys):
    report = json.loads(capsys.readouterr().out)
    return tuple(report[name] for name in ("samples", "logprobs", "stops", "repeats", "counts_tokens", "reasons"))


def test_a_server_that_does_everything(capsys):
    with FakeServer(talk, odds=odds) as server:
        assert doctor(server) == 0
    assert findings(capsys) == (4, True, True, True, True, False)


def test_a_server_that_ignores_everything(capsys):
    def ignore(seen):
        seen.body.update(n=1, stop=(), logprobs=False)
        seen.body["seed"] = 0 if "Count" in seen.body["messages"][0]["content"] else seen.number
        return edit(lambda reply: reply.pop("usage"))

    with FakeServer(talk, odds=odds, fault=ignore) as server:
        assert doctor(server) == 0
    assert findings(capsys) == (1, False, False, False, False, False)


def test_a_model_that_reasons_is_given_room(capsys):
    with FakeServer(lambda messages, seed: f"<think>{'hm ' * 50}</think>{talk(messages, seed)}") as server:
        assert doctor(server) == 0
    assert findings(capsys) == (4, False, None, True, True, True)


def test_what_the_replies_cannot_show_is_not_guessed(capsys):
    with FakeServer(lambda messages, seed: "Hm.", odds=odds) as server:
        assert doctor(server) == 0
    assert findings(capsys)[1:3] == (None, None)


@pytest.mark.parametrize(("options", "price"), [((), "unknown: give --price"), (("--price", "1,2"), "at most $4.00")])
def test_the_report_gives_the_price_and_its_own_cost(options, price, capsys):
    with FakeServer(talk, fault=lambda seen: seen.number == 1 and refuse(503)) as server:
        assert doctor(server, options=options) == 0
    report = capsys.readouterr().out
    assert price in report
    assert f"{server.billed} requests, {server.tokens:,} tokens" in report


def test_each_address_is_tried_alone(capsys):
    with FakeServer(talk) as good, FakeServer(fault=lambda seen: refuse(401)) as bad:
        assert doctor(bad, good) == 3
    printed = capsys.readouterr()
    reports = [json.loads(line) for line in printed.out.splitlines()]
    assert [(report["url"], report["ok"]) for report in reports] == [(bad.url, False), (good.url, True)]
    assert "OPENAI_API_KEY" in printed.err


def test_it_warns_of_the_day_on_which_a_model_is_shut_down():
    with FakeServer() as server:
        server.models = [{"id": "other", "shutdown_date": None}, {"id": "old", "shutdown_date": "2027-01-14"}]
        said = command("doctor", "--model", "openai:old", "--base-url", server.url)
        assert "shut down on 2027-01-14" in said.err
        assert command("doctor", "--model", "openai:other", "--base-url", server.url).err == ""
