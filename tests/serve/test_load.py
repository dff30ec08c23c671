"""A locked store, idle connections, few file descriptors, and a signal in mid-request."""

import contextlib
import resource
import signal
import socket
import sqlite3
import subprocess
import sys

import httpx2
import pytest

from thinktree import load
from thinktree.serve import connections

BODY = {"model": "cot", "messages": [{"role": "user", "content": "What is 2 + 2?"}]}


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx2.URL(url).port), timeout=30)


def test_a_locked_store_holds_up_no_client_and_loses_no_run(start, tmp_path, until):
    served = start(store=str(tmp_path / "runs.db"))
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        run = served.post(model="cot").json()["thinktree"]["run"]
        assert other.execute("SELECT count(*) FROM runs").fetchone() == (0,)
        other.execute("ROLLBACK")
        until(lambda: other.execute("SELECT 1 FROM runs WHERE summary LIKE '%\"finished\"%'").fetchone())
    assert load(run, store=tmp_path / "runs.db").answer == "4"


@pytest.mark.parametrize("sent", [b"", b"POST /v1/chat"])
def test_a_connection_that_sends_no_request_is_closed(start, monkeypatch, sent):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.2)
    with connect(start().url) as idle:
        idle.sendall(sent)
        assert idle.recv(1) == b""


@pytest.fixture
def process(upstream):
    def few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    line = [
        sys.executable,
        "-m",
        "thinktree",
        "serve",
        "--port",
        "0",
        "--model",
        "openai:fake",
        "--base-url",
        upstream.url,
    ]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=few) as process:
        process.url = next(word for word in process.stdout.readline().split() if word.startswith("http"))
        yield process
        process.kill()


def test_idle_connections_cannot_use_up_the_file_descriptors(process):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(process.url))
        assert httpx2.post(f"{process.url}/chat/completions", json=BODY, trust_env=False, timeout=60).status_code == 200
    process.terminate()
    assert "Too many open files" not in process.communicate()[1]


def test_sigterm_in_the_middle_of_a_body_is_no_traceback(process):
    with connect(process.url) as half:
        half.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        httpx2.get(f"{process.url}/models", trust_env=False)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]
