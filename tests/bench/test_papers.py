import runpy
from pathlib import Path

import pytest
from support.fake_server import FakeServer

PAPERS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "papers.py"))
PROBLEMS = {
    "game24": "problem\n4 9 10 13\n",
    "crossword": 'problem,target\n"' + "\n".join("abcdefghij") + '",' + "A" * 25 + "\n",
    "writing": "problem\nIt rained. He left. She sang. We slept.\n",
}


@pytest.mark.parametrize("name", PAPERS["TABLES"])
def test_a_table_is_estimated_for_nothing_then_printed_beside_the_papers_and_bought_once(name, capsys):
    table = PAPERS["TABLES"][name]
    Path("own.csv").write_text(PROBLEMS[table.options.split()[1]])
    with FakeServer(lambda messages, seed: "4 + 9 = 13\nsure") as server:
        line = [name, "--data=own.csv", "--rows=1", "--model=openai:fake", "--base-url", server.url, "--price=1,2"]
        line += ["--budget-requests=4", "--trees=0"]
        assert PAPERS["main"]([*line, "--dry-run"]) == 0
        assert "$" in capsys.readouterr().out and not server.requests
        assert PAPERS["main"](line) == 0
        printed, bought = capsys.readouterr().out.partition("| Published |")[2], len(server.requests)
        assert PAPERS["main"](line) == 0 and len(server.requests) == bought > 0
    shown = [tuple(line.split(" | ")[::2]) for line in printed.splitlines()[2:]]
    assert shown == [(f"| {row}", published) for row, arm, published in table.rows if "{trained}" not in arm]
