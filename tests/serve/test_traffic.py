"""Many clients, clients that leave, and a server that is told to stop."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support.fake_server import edit, hang

from thinktree.config.stores import existing
from thinktree.runner.result import load

BODY = {"messages": [{"role": "user", "content": "2 + 2?"}]}


def test_a_burst_is_answered_or_refused_and_each_request_pays_its_own_way(start, upstream, until):
    released, billed, statuses = threading.Event(), Counter(), []

    def client_of(messages):
        return int(re.search(r"Client (\d+)", messages[-1]["content"])[1])

    def bill(request):
        def note(reply):
            with upstream.lock:
                billed[client_of(request.body["messages"])] += reply["usage"]["total_tokens"]

        released.wait(60)
        return edit(note)

    def send(client):
        messages = [{"role": "user", "content": f"Client {client} asks" + " this" * client}]
        reply = server.post(messages=messages, thinktree={"budget_tokens": 4000 + 100 * client})
        statuses.append(reply.status_code)
        return reply

    upstream.fault = bill
    upstream.reply = lambda messages, seed: f"Try way {seed}.\nAnswer: {client_of(messages)}"
    server = start(max_searches=24)
    with ThreadPoolExecutor(40) as pool:
        replies = pool.map(send, range(40))
        until(lambda: len(statuses) == 16)  # the refusals wait for no search
        assert server.http.get("/health").json()["searches"] == 24
        released.set()
    assert Counter(statuses) == {200: 24, 429: 16}
    for client, reply in enumerate(replies):
        if reply.status_code == 429:
            assert (reply.headers["retry-after"], billed[client]) == ("1", 0)
        else:
            assert reply.json()["choices"][0]["message"]["content"] == str(client)
            assert reply.json()["usage"]["total_tokens"] == billed[client] <= 4000 + 100 * client
    assert server.post(messages=[{"role": "user", "content": "Client 0"}]).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_stops_its_search(start, upstream, until, stream):
    upstream.fault = lambda request: hang
    server, body = start({"method": "cot"}), json.dumps(BODY | {"stream": stream})
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as client:
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        until(lambda: upstream.requests)
        run = load().run
        assert 'data-live="true"' in server.http.get(f"/runs/{run}/").text
        tag = server.http.get(f"/runs/{run}/run.json").headers["etag"]
        assert server.http.get(f"/runs/{run}/run.json", headers={"If-None-Match": tag}).status_code == 304
    until(lambda: server.http.get("/health").json()["searches"] == 0)
    assert load(run).stopped == "interrupted"
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_ends_each_search_with_what_it_has(upstream, until, monkeypatch, stop, code):
    monkeypatch.setenv("THINKTREE_API_KEY", "sesame")
    upstream.fault = lambda request: None if request.number == 0 else hang
    command = [sys.executable, "-m", "thinktree", "serve", "--port", "0", "--method", "refine"]
    command += ["--model", "openai:fake", "--base-url", upstream.url]
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process,
        httpx2.Client(trust_env=False, timeout=60) as http,
    ):
        try:
            url = process.stdout.readline().strip() + "/chat/completions"
            assert http.post(url, json=BODY).status_code == 401
            replies = []
            for calls in (2, 3):  # the first search has an answer and awaits its judge; the second has nothing
                replies.append(pool.submit(http.post, url, json=BODY, headers={"Authorization": "Bearer sesame"}))
                until(lambda calls=calls: len(upstream.requests) == calls)
            process.send_signal(stop)
            answered, empty = (reply.result() for reply in replies)
            assert process.wait(60) == code
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert answered.json()["choices"][0]["message"]["content"] == "4"
    assert (empty.status_code, empty.json()["error"]["code"]) == (503, "shutting_down")
    assert not any("sesame" in str(request.headers) for request in upstream.requests)
    with existing(None) as store:
        assert [run["stopped"] for run in store.runs()] == ["interrupted"] * 2
