"""Runs the examples of the README, the docs and examples/. A stand-in model gives the replies that the pages show."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import webbrowser
from pathlib import Path

import pytest
from support.command import thinktree
from support.fake_server import FakeServer
from support.manual import BLOCK, Reader, check_output
from support.stand_in import QUERY, stand_in

import thinktree as package
from thinktree.train.options import SMALL_MODEL

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# On these pages the embedded model is real, and the work is cut down.
REAL = {
    "engine.md": {r"local:\S+": f"local:{SMALL_MODEL} --budget-requests 2 --answer-tokens 16"},
    "extending.md": {},
    "training.md": {
        r"(?<=minutes[ =])\d+": "0.02",
        "--task game24 --minutes": "--task game24 --practice 20 --minutes",
        'game24", minutes': 'game24", practice=20, minutes',
        "1-400": "1-20",
        "401-500": "21-22 --no-match --depth 1 --width 1 --branch 2 --step-tokens 8 --answer-tokens 8",
    },
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")  # as if activated
    with FakeServer(stand_in) as server:
        monkeypatch.setenv("THINKTREE_MODEL", "openai:stand-in")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.real] * (page.name in REAL)) for page in PAGES]
)
def test_a_pages_examples_print_what_it_shows(page, scratch, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: True)
    rows = ({"question": f"How many are in box {n}?", "answer": 1 + n % 6} for n in range(22))
    Path("sums.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    Path("puzzles.csv").write_text("Puzzles\n4 9 10 13\n2 3 4 6\n")
    swaps = {
        r"--model ollama:\S+": rf"\g<0> --base-url {scratch.url}",
        r"(?<=--base-url )http://127.0.0.1:8000/v1": scratch.url,
        r"(?<=--budget-seconds )\d+": "900 --patience 2",
        "--data game24 --rows 901-1000": "--data puzzles.csv --task game24",
    }
    with Reader(swaps | REAL.get(page.name, {r"local:[\w./-]+": "openai:stand-in"})) as reader:
        reader.follow(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_of_ours_hides_in_a_block_that_is_not_run(page):
    """Only `view --follow` does, since it never ends."""
    blocks = [body for language, _, body in BLOCK.findall(page.read_text(encoding="utf-8")) if language == "sh"]
    assert re.findall(r"^thinktree (?!view --follow).*", "".join(blocks), re.MULTILINE) == []


def votes(*sizes):
    return {f"A vote of {sizes[0]}": f"vote {sizes[0]}"} | {f"of {n}": f"vote {n}" for n in sizes[1:]}


CHAIN_AND_DEFAULT = {"One chain": "greedy", "The default": "default"}
# By the heading of a table: the command that prints it, and that command's labels for the rows, where they differ.
TABLES = {
    "659 problems": (
        "questions.py gsm8k",
        {"One chain: `cot` at temperature 0": "greedy", "`cross-check`, the default": "default"},
    ),
    "50 problems": ("questions.py math", CHAIN_AND_DEFAULT | votes(3, 4)),
    "200 problems": (
        "questions.py gsm8k --rows 200",
        CHAIN_AND_DEFAULT | votes(*range(2, 9)) | {"`token-tree`": "token-tree"},
    ),
    "Escalated, of 100": ("questions.py gsm8k --rows 100", {"None": "below 0%", "Agreement below 50%": "below 50%"}),
    "82 problems": (
        "questions.py humaneval",
        {
            "One program at temperature 0": "greedy",
            "`best-of-n` of 2": "best-of 2",
            "of 3": "best-of 3",
            "of 8, the default": "best-of 8",
            "Up to 8 samples, one at a time until one passes": "rounds",
            "`token-tree`": "token-tree",
        },
    ),
    "40 questions": ("questions.py shop", CHAIN_AND_DEFAULT | {"One chain with the tool, at temperature 0": "greedy"}),
    "Held-out score of each seed": (
        "climbing.py",
        {
            "`climb`, the default": "default",
            "A greedy chain of `edit`": "greedy",
            "Independent samples of `edit`'s first prompt": "independent",
            "`gepa`": "gepa",
            "`openevolve`": "openevolve",
        },
    ),
    "60 bugs": (
        "bugs.py",
        {
            "The default": "default, 60 bugs",
            "`lines` alone": "lines, 60 bugs",
            "`rewrite` alone": "rewrite, 60 bugs",
            "`edit` alone": "edit, 60 bugs",
            "Sampling whole fixes": "whole-fixes, 60 bugs",
            "No model: single mutations, in random order": "mutation, 60 bugs",
            "The default, shown only every other assert": "half, 60 bugs",
        },
    ),
    "After a greedy chain": (
        "ways.py",
        {
            "Nothing": "C",
            "A bare program, then a commented one": "C+P Q",
            "Those, then short chains": "C+P Q C1 C2 C3 C4",
            "Those, then short chains and sampled programs": "C+P Q C1+Q1 C2+Q2 C3+C4",
            "Those, then two branches of the token tree and short chains": "C+P Q T1+T2 C1+C2",
            "Those, then long and short chains in turn": "C+P Q L1 C1 L C2",
            "A commented program alone, then short chains in pairs": "C+Q C1+C2 C3+C4",
        },
    ),
    "Banking77": ("labelling.py", {}),
    "Split": ("labelling.py", {}),
    "Confidence": ("confidence.py", {}),
}


@pytest.mark.parametrize("heading", TABLES)
def test_a_table_of_results_agrees_with_the_recorded_outcomes(heading):
    def rows(text):
        lines = text.replace("*", "").splitlines()
        return {tuple(cell.strip() for cell in line.split("|")[1:-1]) for line in lines}

    command, labels = TABLES[heading]
    page = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("results.md", "improve.md", "labelling.md")
    )
    table = re.search(rf"^\| {heading} .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)[1]
    shown = {(labels.get(label, label), *figures) for label, *figures in rows(table)}
    printed = subprocess.check_output([sys.executable, *command.split()], cwd=ROOT / "benchmarks", text=True)
    assert shown - rows(printed) == set()


def test_output_that_differs_at_its_end_is_noticed():
    check_output("19\nbeam: 7 nodes, 1,200 tokens, 2.5 s\n", "19\nbeam: 4 nodes, 90 tokens, 0.1 s\n")
    with pytest.raises(AssertionError, match="The page shows"):
        check_output("19\nAnswered.\n", "19\nAnswered.\nStopped.\n")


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
