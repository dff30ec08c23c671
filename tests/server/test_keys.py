"""A key goes only to the server that it was set for, and comes back in nothing."""

import asyncio
import logging
import traceback

import pytest
from support.client import ask, model_at
from support.fake_server import FakeServer, refuse, send

from thinktree.core.errors import InputError, ModelError
from thinktree.models.server import PRESETS, ServerModel
from thinktree.models.server.access import Access, Address

KEY = "made-up-key-0123456789"


def headers_sent(provider="openai", **options):
    with FakeServer() as server:
        ask(model_at(server, provider=provider, **options))
    return server.requests[0].headers


def test_a_loopback_server_needs_no_key():
    assert "authorization" not in headers_sent()


@pytest.mark.parametrize("provider", PRESETS)
def test_each_preset_reads_its_own_variable_and_no_other(provider, monkeypatch):
    for name, preset in PRESETS.items():
        monkeypatch.setenv(preset.key_variable, f"key-of-{name}\n")
    keys = {name: value for name, value in headers_sent(provider).items() if "key-of" in value}
    assert keys == (
        {"api-key": "key-of-azure"} if provider == "azure" else {"authorization": f"Bearer key-of-{provider}"}
    )


def test_the_sdks_own_variables_are_not_passed_on(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nAuthorization: Bearer {KEY}")
    assert KEY not in str(headers_sent("ollama"))


@pytest.mark.parametrize(
    ("provider", "key", "home", "url", "sent"),
    [
        ("openai", "sk-proj-made-up", None, "https://api.openai.com/v1", True),
        ("openai", "sk-proj-made-up", None, "https://other.example/v1", False),
        ("openai", "sk-proj-made-up", None, "https://api.openai.com.other.example/v1", False),
        ("openai", "sk-proj-made-up", None, "http://api.openai.com/v1", False),
        ("openai", "sk-proj-made-up", "https://other.example/v1", "https://other.example/v1", True),
        ("openai", KEY, None, "https://other.example/v1", True),
        ("openai", KEY, "https://other.example/v1", "https://api.openai.com/v1", False),
        ("openai", KEY, "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1", False),
        ("groq", KEY, None, "https://api.groq.com/openai/v1", True),
        ("groq", KEY, None, "https://other.example/v1", False),
        ("azure", KEY, None, "https://made-up.openai.azure.com", True),
        ("vllm", KEY, None, "http://other.example:8000", True),
    ],
)
def test_where_a_variables_key_may_go(provider, key, home, url, sent, monkeypatch):
    """Only the decision is made here: nothing is called."""
    preset = PRESETS[provider]
    monkeypatch.setenv(preset.key_variable, key)
    if home:
        monkeypatch.setenv(preset.url_variable, home)
    assert (key in str(Access(Address.parse(url, preset), preset, None, {}).headers)) == sent


def test_a_withheld_key_is_explained(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-made-up")
    with (
        FakeServer(fault=lambda seen: refuse(401)) as server,
        pytest.raises(ModelError, match=r"not sent.*OPENAI_BASE_URL"),
    ):
        ask(model_at(server))
    assert "authorization" not in server.requests[0].headers


def test_the_address_may_come_from_the_environment(monkeypatch):
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", "//ann:hunter22@"))
        first = ServerModel("openai", "x")
        resumed = ServerModel("openai", "x", base_urls=first.base_urls)
        ask(resumed)
    assert first.base_urls == (server.url,)
    assert first.identity == resumed.identity
    assert server.requests[0].headers["authorization"] == "Basic YW5uOmh1bnRlcjIy"


@pytest.mark.parametrize("provider", [name for name, preset in PRESETS.items() if preset.hosts and preset.url])
def test_a_missing_key_is_raised_by_load(provider):
    model = ServerModel(provider, "x")
    with pytest.raises(InputError, match=f"Set {PRESETS[provider].key_variable}"):
        asyncio.run(model.load())


@pytest.mark.parametrize("options", [{"api_key": f"{KEY}\nx"}, {"api_key": f"{KEY}é"}, {"headers": {f"a {KEY}": ""}}])
def test_a_key_that_cannot_be_sent_is_not_shown(options):
    with pytest.raises(InputError, match="header") as caught:
        headers_sent(**options)
    assert KEY not in str(caught.value)


def test_a_header_that_would_break_the_request_is_refused():
    with pytest.raises(InputError, match="content-length"):
        headers_sent(headers={"Content-Length": "3"})


def test_a_redirect_is_not_followed():
    with FakeServer() as other:
        moved = send(b"", 307, {"Location": f"{other.url}/chat/completions"})
        with FakeServer(fault=lambda seen: moved) as server, pytest.raises(ModelError, match=f"redirects.*{other.url}"):
            ask(model_at(server, api_key=KEY))
    assert not other.requests


@pytest.mark.parametrize("status", [200, 400, 401, 429, 500])
@pytest.mark.parametrize("place", ["key", "header", "password", "query"])
def test_an_echoed_secret_reaches_no_error_or_log(place, status, caplog):
    caplog.set_level(logging.INFO)
    with FakeServer(fault=lambda seen: refuse(status, f"\x1b[2J{'.' * 385} {KEY} {seen.headers}")) as server:
        options = {
            "key": {"api_key": KEY},
            "header": {"headers": {"X-Gateway": f"Token {KEY}"}},
            "password": {"base_urls": [server.url.replace("//", f"//ann:{KEY}@")]},
            "query": {"base_urls": [f"{server.url}?api-version=1&key={KEY}"]},
        }[place]
        model = ServerModel("openai", "x", **{"base_urls": [server.url], **options})
        with pytest.raises(ModelError) as caught:
            ask(model)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text + model.identity + str(model.base_urls)
    assert "[hidden]" in shown
    assert KEY[:8] not in shown
    assert "\x1b" not in shown
    assert server.requests[0].path == "/v1/chat/completions" + (f"?api-version=1&key={KEY}" if place == "query" else "")


def test_an_echoed_key_reaches_no_sample_but_a_short_stand_in_is_left():
    with FakeServer(lambda messages, seed: f"none {KEY}") as server:
        assert ask(model_at(server, api_key=KEY)).samples[0].text == "none [hidden]"
        assert ask(model_at(server, api_key="none")).samples[0].text == f"none {KEY}"
