"""A real uvicorn on loopback, in a thread of the test."""

import asyncio
import contextlib
import threading
import time

import httpx2
import openai
import pytest
from support.fake_server import FakeServer

from thinktree.serve import Server, Service


class Served:
    def __init__(self, options, max_searches=256, store=None, **listening):
        self.service = Service(options, store, max_searches)
        self.server = Server(self.service, port=0, **listening)
        self.url = self.server.url
        self.client = openai.OpenAI(base_url=self.url, api_key=listening.get("api_key", "unused"), max_retries=0)
        self.http = httpx2.Client(base_url=self.url.removesuffix("/v1"), trust_env=False, timeout=120)
        self._thread = threading.Thread(target=asyncio.run, args=(self.server.work(),), daemon=True)
        self._thread.start()

    def ask(self, content="What is 2 + 2?", model="thinktree", options=None, **fields):
        messages = [{"role": "user", "content": content}] if isinstance(content, str) else content
        return self.client.chat.completions.create(
            model=model, messages=messages, extra_body={"thinktree": options}, **fields
        )

    def post(self, headers=None, **fields):
        body = {"model": "thinktree", "messages": [{"role": "user", "content": "What is 2 + 2?"}]} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def close(self):
        self.server.should_exit = True
        self._thread.join(60)
        self.client.close()
        self.http.close()
        assert not self._thread.is_alive()


@pytest.fixture(scope="session")
def served():
    return lambda *args, **kwargs: contextlib.closing(Served(*args, **kwargs))


@pytest.fixture
def upstream():
    with FakeServer(lambda messages, seed: "Answer: 4") as server:
        yield server


@pytest.fixture
def start(served, upstream):
    """Starts a server in front of `upstream`."""
    with contextlib.ExitStack() as stack:

        def start(options=None, **listening):
            options = {"model": "openai:fake", "base_url": upstream.url} | (options or {})
            return stack.enter_context(served(options, **listening))

        yield start


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait
