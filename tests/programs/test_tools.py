import asyncio
import json
import shlex
import sys

import pytest
from support.command import thinktree as command
from support.fake_server import FakeServer, edit

from thinktree import InputError, ScriptedModel, resume, solve

SERVER = """
import os, pathlib
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("test")

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    if pathlib.Path(__file__).with_name("die").exists():
        os._exit(1)
    return a + b

@server.tool()
def erase() -> str:
    return "gone"

server.run()
"""


def call(name="add", **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def caller(first):
    """Makes one call, and answers with what came of it."""
    return ScriptedModel(lambda prompt, _: "Answer: " + prompt.partition("\n")[2] if "returned" in prompt else first)


def ask(model, **options):
    return solve("What is 2 + 3?", model=model, **{"store": False, "seed": 0} | options)


@pytest.mark.parametrize("method", [None, "cot", "self-consistency", "beam", "dfs", "mcts", "ab-mcts", "particles"])
def test_any_method_calls_tools_and_equal_calls_run_once(method, tmp_path):
    calls = []

    def add(a: int, b: int) -> int:
        """Adds."""
        calls.append((a, b))
        return a + b

    model, store = caller(call(a=2, b="3")), tmp_path / "store.db"
    result = ask(model, tools=[add], method=method, store=store)
    assert result.answer == "5" and 'add({"a": 2, "b": "3"})' in result.path[0]
    assert '"description": "Adds."' in model.requests[0].messages[0]["content"]
    assert resume(store=store, model=model, tools=[add]).answer == "5"
    assert calls == [(2, 3)]


async def slow():
    await asyncio.sleep(60)


def fails(a: int):
    raise KeyError(a)


def wordy():
    return "x" * 10**6


@pytest.mark.parametrize(
    ("first", "heard"),
    [
        (call("slow"), "did not finish"),
        (call("fails", a=1), "Error: KeyError: 1"),
        (call("fails", a="x"), "valid integer"),
        (call("other"), "there is no tool other"),
        (call("wordy"), "996,000 more characters"),
    ],
)
def test_a_tools_error_goes_back_to_the_model(first, heard):
    model = caller(first)
    ask(model, tools=[slow, fails, wordy], tool_seconds=0.2, method="cot")
    assert heard in model.requests[1].messages[-1]["content"]


def test_the_number_of_calls_is_limited():
    made = []

    def note(n: int):
        made.append(n)

    result = ask(ScriptedModel(lambda _, seed: call("note", n=seed)), tools=[note], tool_calls=3)
    assert (len(made), result.answer) == (3, None)


def test_a_typed_answer_may_follow_a_call():
    assert ask(caller(call(a=2, b=3)), tools=[add], output_type=int).value == 5


def add(a, b):
    return a + b


@pytest.mark.parametrize("tool", [lambda x: x, print, 5])
def test_a_tool_with_no_usable_signature_is_refused(tool):
    with pytest.raises(InputError, match="no usable signature"):
        ask(caller(""), tools=[tool])


def test_a_server_makes_its_own_kind_of_call(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from os import getcwd\ndef add(a: int, b: int): return a + b\ndef _helper(): pass"
    )
    own = {"id": "x", "type": "function", "function": {"name": "add", "arguments": '{"a": 2, "b": 3}'}}

    def fault(request):
        calls = edit(lambda reply: reply["choices"][0]["message"].update(content=None, tool_calls=[own]))
        return request.body["messages"][-1]["role"] == "user" and calls

    with FakeServer(lambda messages, _: f"Answer: {messages[-1]['content']}", fault=fault) as server:
        line = ["--model", "openai:fake", "--base-url", server.url, "--tools", tmp_path / "mine.py", "-q"]
        assert command("solve", "What is 2 + 3?", *line).out == "5\n"
    *_, called, result = server.bodies[-1]["messages"]
    assert [tool["function"]["name"] for tool in server.bodies[0]["tools"]] == ["add"]
    assert (
        called["tool_calls"][0]["id"] == result["tool_call_id"]
        and called["tool_calls"][0]["function"] == own["function"]
    )


@pytest.mark.real
def test_an_mcp_server_offers_what_is_read_only_and_a_run_outlives_it(tmp_path, caplog):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "die").touch()
    model, options = (
        caller(call(a=2, b=3)),
        {"mcp": shlex.join([sys.executable, str(tmp_path / "server.py")]), "store": tmp_path / "store.db"},
    )
    with pytest.raises(InputError, match="has stopped"):
        ask(model, **options)
    assert "erase" in caplog.text and "erase" not in str(model.requests)
    (tmp_path / "die").unlink()
    assert resume(store=options["store"], model=model).answer == "5"
    assert ask(caller(call("erase")), mcp_allow="erase", **options).answer == "gone"


@pytest.mark.real
@pytest.mark.parametrize("line", ["no-such-server", "python -c 'import no_such_module'"])
def test_an_mcp_server_that_does_not_start_is_reported_first(line):
    with pytest.raises(InputError, match=r"did not start.*no.such"):
        ask(model := caller(""), mcp=line)
    assert model.requests == []
