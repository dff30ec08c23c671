"""What OpenAI's clients send, and what they get back."""

import json
import threading

import openai
import pydantic
import pytest
from support.fake_server import refuse

import thinktree
from thinktree.runner.result import load


def test_the_reply_has_the_answer_the_whole_usage_and_its_run(start, upstream):
    server = start()
    upstream.reply = lambda messages, seed: f"Try way {seed}.\nAnswer: 4"
    reply = server.ask()
    run = reply.thinktree
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("4", "stop")
    assert reply.usage.prompt_tokens == upstream.prompt_tokens
    assert reply.usage.total_tokens == upstream.tokens
    assert run["usage"]["requests"] == upstream.billed > 1
    assert reply.id == f"chatcmpl-{run['run']}"
    assert load(run["run"]).answer == "4"
    page = server.http.get(run["viewer"])
    assert page.headers["content-type"].startswith("text/html")
    assert "What is 2 + 2?" in page.text


def test_a_served_run_can_be_resumed_by_the_stores_owner(start):
    run = start().ask(options={"budget_tokens": 5}).thinktree["run"]
    assert thinktree.resume(run, budget_tokens=100_000).answer == "4"


def test_a_method_is_listed_for_a_model_that_can_run_it(start):
    server = start({"model": "llamacpp:fake"})
    assert "token-tree" in [model.id for model in server.client.models.list()]


def test_a_models_name_chooses_the_method(start):
    server = start({"method": "cot"})
    first, *methods = [model.id for model in server.client.models.list()]
    assert first == "thinktree"
    assert {"mcts", "beam", "self-consistency"} < set(methods)
    assert "token-tree" not in methods  # this model cannot run it
    assert [server.ask(model=name).thinktree["method"] for name in methods] == methods
    with pytest.raises(openai.BadRequestError, match="logprobs"):
        server.ask(model="token-tree")
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("token-tree")
    assert {server.ask(model=name).thinktree["method"] for name in (first, "fake", "openai:fake")} == {"cot"}
    assert server.client.models.retrieve("mcts").id == "mcts"
    for name in ("mtcs", "openai:other", "local:folder"):
        with pytest.raises(openai.NotFoundError, check=lambda error: error.code == "model_not_found"):
            server.ask(model=name)


def test_solvers_runs_the_models_programs_and_keeps_to_a_schema(start, upstream):
    upstream.reply = lambda messages, seed: "```python\nimport json\nprint(json.dumps({'sum': 2 + 2}))\n```"
    server = start()
    for fields in ({}, {"response_format": {"type": "json_object"}}):
        reply = server.ask(model="solvers", **fields)
        assert json.loads(reply.choices[0].message.content) == {"sum": 4}


def test_system_prompts_and_earlier_turns_reach_every_call(start, upstream):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "My number is 2.", "name": "ada"},
        {"role": "assistant", "content": "Noted.", "refusal": None, "tool_calls": None},
        {"role": "assistant", "content": None},
        {"role": "user", "content": [{"type": "text", "text": "Double it."}, {"type": "text", "text": "Please."}]},
        {"role": "user", "content": "Now."},
        {"role": "system", "content": "Use digits."},
    ]
    start({"system": "House rules."}).ask(messages)
    assert upstream.bodies
    for sent in (body["messages"] for body in upstream.bodies):
        assert sent[0] == {"role": "system", "content": "House rules.\n\nBe brief.\n\nUse digits."}
        assert sent[-3:-1] == [
            {"role": "user", "content": "My number is 2."},
            {"role": "assistant", "content": "Noted."},
        ]
        assert "Double it.\nPlease.\n\nNow." in sent[-1]["content"]


def test_fields_that_are_honoured(start, upstream):
    server = start({"method": "cot", "answer_tokens": 100})
    upstream.reply = lambda messages, seed: "Answer: red; green"
    assert server.ask(temperature=0.3, max_tokens=40, stop=";").choices[0].message.content == "red"
    assert (upstream.bodies[0]["temperature"], upstream.bodies[0]["max_tokens"]) == (0.3, 40)
    server.ask(max_completion_tokens=100_000)
    assert upstream.bodies[1]["max_tokens"] == 100
    first, again = server.ask(seed=7), server.ask(seed=7)
    assert upstream.billed == 3  # the repeat came from the store
    assert first.usage == again.usage


def test_null_and_harmless_fields_are_ignored(start, upstream):
    nulls = dict.fromkeys(
        ["n", "stop", "tools", "seed", "stream", "max_tokens", "response_format", "thinktree", "width"]
    )
    harmless = {"user": "ada", "top_p": 1, "presence_penalty": 0, "store": False, "metadata": {"a": "b"}, "top_k": 40}
    idle = {"n": 1, "tools": [], "tool_choice": "none", "logprobs": False, "response_format": {"type": "text"}}
    server = start({"method": "cot"})
    for fields in (nulls, harmless, idle, {"model": None, "thinktree": {"width": None, "budget": {"usd": None}}}):
        assert server.post(**fields).json()["choices"][0]["message"]["content"] == "4"
    assert not any("user" in body or "top_k" in body for body in upstream.bodies)


def test_a_schema_is_checked_and_its_feedback_reaches_the_next_attempt(start, upstream):
    class Town(pydantic.BaseModel):
        pattern: str

    class Trip(pydantic.BaseModel):
        to: Town

    upstream.reply = lambda messages, seed: json.dumps(
        {"to": {"pattern": "Rome"}} if "required property" in messages[-1]["content"] else {}
    )
    server, messages = start(), [{"role": "user", "content": "Where to?"}]
    reply = server.client.chat.completions.parse(model="thinktree", messages=messages, response_format=Trip)
    assert (reply.choices[0].message.parsed.to.pattern, reply.thinktree["status"]) == ("Rome", "answered")
    upstream.reply = lambda messages, seed: "[1]"
    message = server.ask(response_format={"type": "json_object"}).choices[0].message
    assert message.content is None
    assert "is not of type 'object'" in message.refusal


def test_a_stream_sends_progress_and_keep_alives_and_then_the_answer(start, upstream, monkeypatch):
    monkeypatch.setattr("thinktree.serve.replies.BEAT_SECONDS", 0.01)
    heard = threading.Event()
    upstream.reply = lambda messages, seed: f"Try way {seed}.\nAnswer: 4"
    upstream.fault = lambda request: None if request.number == 0 or heard.wait(60) else refuse(400)
    body = {"messages": [{"role": "user", "content": "2 + 2?"}], "stream": True, "thinktree": {"judge": "value"}}
    lines, chunks = [], []
    with start({"depth": 1}).http.stream("POST", "/v1/chat/completions", json=body) as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        for line in filter(None, reply.iter_lines()):
            lines.append(line)
            chunks += [json.loads(line[6:])] if line.startswith("data: {") else []
            if line.startswith(":") and chunks[-1]["thinktree"]["nodes"] > 1:
                heard.set()
    assert heard.is_set()
    assert lines[-1] == "data: [DONE]"
    assert {chunk["id"] for chunk in chunks} == {f"chatcmpl-{reply.headers['x-thinktree-run']}"}
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "4"
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks][-2:] == [None, "stop"]


def test_a_stream_gives_its_usage_when_asked(start, upstream):
    messages, usage = [{"role": "user", "content": "2 + 2?"}], {"include_usage": True}
    with start().client.chat.completions.stream(model="beam", messages=messages, stream_options=usage) as stream:
        reply = stream.get_final_completion()
    assert reply.choices[0].message.content == "4"
    assert reply.usage.total_tokens == upstream.tokens


def test_no_answer_is_a_refusal(start, upstream):
    server = start()
    reply = server.ask(options={"budget": {"tokens": 5}})
    assert (reply.choices[0].finish_reason, reply.thinktree["status"]) == ("length", "no_answer")
    assert "token budget is too small" in reply.choices[0].message.refusal
    assert reply.choices[0].message.content == reply.choices[0].message.refusal
    assert not upstream.requests
    *_, said, end = server.ask("1 1 1 1", options={"task": "game24"}, model="cot", stream=True)
    assert said.choices[0].delta.refusal.startswith("No answer")
    assert (end.choices[0].finish_reason, end.thinktree["status"]) == ("stop", "no_answer")


def test_an_upstream_failure_is_a_502_that_leaks_nothing(start, upstream, caplog):
    upstream.fault = lambda request: refuse(401, "Incorrect key sk-secret-1234, for account acme.")
    server = start({"header": ["Authorization: Bearer sk-secret-1234"]})
    reply = server.post()
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], reply.headers["x-should-retry"]) == (502, "model_failed", "false")
    with pytest.raises(openai.APIError, match="model behind this server failed"):
        list(server.ask(stream=True))
    viewer = error["thinktree"]["viewer"]
    for seen in (reply, server.post(stream=True), server.http.get(viewer), server.http.get(viewer + "run.json")):
        assert not any(secret in seen.text for secret in ("sk-secret", "acme", upstream.url))
    assert "acme" in caplog.text
    upstream.fault = None
    assert server.post().status_code == 200


def test_a_prompt_that_does_not_fit_is_the_clients_fault(start, upstream):
    upstream.fault = lambda request: refuse(400, "This exceeds the context window.")
    server = start({"context": 4000, "method": "cot"})
    for content, calls in (("word " * 20_000, 0), ("2 + 2?", 1)):
        with pytest.raises(openai.BadRequestError) as caught:
            server.ask(content)
        assert caught.value.code == "context_length_exceeded"
        assert upstream.url not in caught.value.response.text
        assert len(upstream.requests) == calls


def test_a_task_file_is_loaded_once_and_its_path_stays_private(start, tmp_path, caplog):
    task = tmp_path / "mine.py"
    task.write_text(
        "import thinktree\n"
        f"with open({str(tmp_path / 'loads')!r}, 'a') as loads: loads.write('x')\n"
        "class Mine(thinktree.Task):\n"
        "    def start(self, problem):\n"
        "        return {'2 + 2?': super().start(problem)}[problem]\n"
    )
    server = start({"task": str(task), "method": "cot"})
    replies = [
        server.post(messages=[{"role": "user", "content": "2 + 2?"}]),
        server.post(),
        server.post(thinktree={"task": "reason"}),
    ]
    assert [reply.status_code for reply in replies] == [200, 500, 400]
    replies.append(server.http.get(replies[0].json()["thinktree"]["viewer"]))
    assert not any("mine.py" in reply.text or str(tmp_path) in reply.text for reply in replies)
    assert "mine.py, line 5" in caplog.text
    assert (tmp_path / "loads").read_text() == "x"


def test_the_servers_own_check_applies_to_every_request(start, upstream, tmp_path):
    server = start({"check": f"grep -qx 4 || (echo see {tmp_path}/rules; false)", "method": "cot"})
    assert server.ask().thinktree["status"] == "solved"
    upstream.reply = lambda messages, seed: "Answer: 5"
    reply = server.post()
    assert "No answer passes the check" in reply.text
    assert str(tmp_path) not in reply.text


@pytest.mark.real
def test_a_server_started_with_the_code_task_runs_it(start, upstream):
    upstream.reply = lambda messages, seed: "```python\ndef double(x):\n    return 2 * x\n```"
    problem = 'def double(x):\n    """\n    >>> double(2)\n    4\n    """'
    assert start({"task": "code"}).ask(problem, options={"task": "code"}).thinktree["status"] == "solved"
