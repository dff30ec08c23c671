"""Runs the examples of the README, the docs and examples/, on a stand-in server."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import thinktree
from support.fake_server import FakeServer
from support.toy import fallible_server

import thinktree as package

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
QUERY = "SELECT name FROM customers JOIN orders ON id = customer_id GROUP BY id HAVING sum(total) > 100"


def stand_in(messages, seed):
    prompt = messages[-1]["content"]
    if "Call the tools" in prompt:
        return '<tool_call>{"name": "query", "arguments": {"sql": "SELECT count(*) FROM customers"}}</tool_call>'
    if messages[-1]["role"] == "tool":
        return "Answer: 12"
    if "JSON Schema" in prompt:
        order, ticket = '{"customer": "Mina Park", "items": 14}', '{"team": "billing", "urgent": true}'
        return order if "Mina" in prompt else ticket if "urgent" in prompt else "billing"
    if "SQLite query" in prompt:
        return f"```sql\n{QUERY if 'no such table' in prompt else 'SELECT * FROM people'}\n```"
    if "fault report" in prompt:
        return "yes" if "one word" in prompt else "It began when the clocks changed.\nCause: a skipped hour"
    return fallible_server(messages, seed)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")  # as if activated
    with FakeServer(stand_in) as server:
        monkeypatch.setenv("THINKTREE_MODEL", "openai:stand-in")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, scratch):
    """A block with a title is a file that later ones may use."""
    names, home = {}, Path.cwd()
    for language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(re.sub(r'"local:[^"]+"', '"openai:stand-in"', body), names)
        elif language == "console":
            os.chdir(next(iter(re.findall(r"^\$ cd (.*)", body, re.MULTILINE)), "."))
            for line in re.findall(r"^\$ thinktree (.*)", body.replace("\\\n", " "), re.MULTILINE):
                outcome = thinktree(
                    *(re.sub("^local:.*", "openai:stand-in", word) for word in shlex.split(line, comments=True))
                )
                assert outcome.code in (0, 1), f"{line}\n{outcome.err}"
            os.chdir(home)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_every_export_and_the_page_of_options_is_current():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if f"`{name}" not in reference] == []
    script = runpy.run_path(ROOT / "scripts" / "options.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run: python scripts/options.py"


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("route_tickets.py", "rows=15, done=15, errors=0"),
        ("extract_record.py", "customer='Mina Park' items=14 1.0"),
        ("shop/ask.py", "→ [[12]]"),
        ("shop/ask_mcp.py", "→ 12"),
    ],
)
def test_an_example_of_a_program(example, printed):
    for script in ("shop/make_db.py", example):
        done = subprocess.run([sys.executable, f"examples/{script}"], capture_output=True, text=True, check=True)
    assert printed in done.stdout


def test_the_sql_example_learns_from_the_databases_error(capsys):
    runpy.run_path("examples/text_to_sql.py")
    assert capsys.readouterr().out == f"{QUERY}\n"


def test_the_jugs_example():
    result = thinktree("solve", "3 5 4", "--task", "examples/jugs.py:Jugs", "--json").json
    assert result["status"] == "solved" and "4 of 5" in result["answer"]


def test_the_diagnosis_example():
    assert thinktree("solve", "It fails.", "--task", "examples/diagnose.toml", "-q").out == "a skipped hour\n"
