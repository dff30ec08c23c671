import json
import re
import shutil
import subprocess
import sys

import pytest

from thinktree.core.records import read_tree
from thinktree.core.tree import Tree
from thinktree.viewer import to_dot, to_html, to_json


def graphviz(source):
    dot = shutil.which("dot") or pytest.skip("Graphviz is not installed")
    done = subprocess.run([dot, "-Tjson"], input=source.encode(), capture_output=True, check=True)
    assert done.stderr == b""
    return json.loads(done.stdout)


def drawn_text(node):
    return " ".join(step["text"] for step in node["_ldraw_"] if step["op"] == "T")


@pytest.mark.real
def test_graphviz_draws_fates_and_the_winning_path(record):
    graph = graphviz(to_dot(record))
    assert [node["name"] for node in graph["objects"] if node.get("penwidth") == "3"] == ["n0", "n2", "n7", "n8"]
    assert drawn_text(graph["objects"][3]) == "9 * 13 = 117 [0.41, pruned: 3rd of 3, width 2; 0.41 against 0.75]"
    assert [(edge["tail"], edge["head"]) for edge in graph["edges"] if edge.get("style") == "dashed"] == [(5, 1)]


@pytest.mark.real
def test_text_cannot_leave_its_dot_label(record_of):
    tree = Tree()
    root = tree.add(None, '"]; evil [label="\\N &lt; <b> \\')
    tree.add(root, "\x00\x1b\u202e\ud800")
    tree.add(root, "x" * 100_000)
    nodes = graphviz(to_dot(record_of(tree)))["objects"]
    assert len(nodes) == 3
    assert drawn_text(nodes[0]) == root.thought
    assert drawn_text(nodes[1]) == r"\x00\x1b\u202e\ud800 [open]"


def test_json_is_strict_and_reads_back(record):
    exported = json.loads(to_json(record), parse_constant=pytest.fail)
    assert exported["tree"]["calls"][0]["samples"][0]["logprobs"] == {"sure": -0.5, "impossible": None}
    assert read_tree(exported["tree"]).nodes[-1].answer == record["answer"]


def test_the_page_names_no_address_and_is_the_same_each_time(record):
    page = to_html(record)
    assert not re.search(r"https?:|\bsrc=|@import|url\(", page.replace("http://www.w3.org/2000/svg", ""))
    assert "default-src 'none'" in page
    assert "connect-src 'none'" in page
    assert page == to_html(record)


def test_importing_the_viewer_starts_no_server_code():
    code = "import sys, thinktree.viewer; sys.exit('http.server' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
