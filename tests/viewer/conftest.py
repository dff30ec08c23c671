import shutil

import pytest
from playwright.sync_api import sync_playwright

from thinktree.core.model import Sample
from thinktree.core.records import tree_record
from thinktree.core.tree import Call, Check, Score, Tree
from thinktree.viewer import to_html


@pytest.fixture
def record_of():
    def record_of(tree, best=None, **changes):
        answer = best and best.answer
        usage = {"requests": len(tree.calls), "prompt_tokens": 0, "completion_tokens": 0, "usd": None}
        return {
            "format": 1,
            "run": "k3f9a2",
            "problem": tree.root.thought if tree.nodes else "Not begun",
            "settings": {"task": "game24", "method": "dfs", "model": "scripted", "width": 2, "budget": {"usd": 1}},
            "status": "solved" if answer else "no_answer",
            "stopped": "finished",
            "reason": "The check passed it." if answer else "No path reached an answer.",
            "answer": answer,
            "best": best and best.id,
            "usage": usage | {"seconds": 1.5, "estimated": False},
            "tree": tree_record(tree),
        } | changes

    return record_of


@pytest.fixture
def tree():
    """A small search with every fate and a backtrack. Its last node is the answer."""
    tree = Tree()

    def call(role, prompt, replies, *nodes):
        for node in nodes:
            node.calls.append(len(tree.calls))
        samples = tuple(Sample(reply, logprobs={"sure": -0.5, "impossible": float("-inf")}) for reply in replies)
        tree.calls.append(Call(role, "key", ({"role": "user", "content": prompt},), 0.7, samples, 100, 10, 0.001, 0.2))

    def expand(parent, *thoughts):
        tree.log("expand", parent)
        call("propose", f"What comes after {parent.thought}?", thoughts, parent)
        return [tree.add(parent, thought) for thought in thoughts]

    def judge(node, samples, fate, why):
        call("judge", f"Can {node.thought} reach 24?", ["likely", "sure"], node)
        node.score, node.fate, node.why = Score.of(samples), fate, why
        tree.log("judge", node)
        tree.log("keep" if fate == "kept" else "prune", node)

    root = tree.add(None, "4 9 10 13")
    lure, good, weak, illegal, twin = expand(
        root, "4 + 9 = 13", "13 - 9 = 4", "9 * 13 = 117", "5 + 5 = 10", "9 + 4 = 13"
    )
    illegal.fate, illegal.why = "illegal", "there is no 5"
    twin.fate, twin.why, twin.merged_into = "merged", "same numbers left", lure.id
    judge(lure, [1, 0.8], "kept", "1st of 3")
    judge(good, [1, 0.5], "kept", "2nd of 3")
    judge(weak, [0.41, 0.41], "pruned", "3rd of 3, width 2; 0.41 against 0.75")
    judge(*expand(lure, "13 + 13 = 26"), [0, 0], "pruned", "judged impossible")
    tree.log("backtrack", root)
    (step,) = expand(good, "10 - 4 = 6")
    judge(step, [1, 1], "kept", "1st of 1")
    step.visits, step.shown = 7, "left: 4 6"
    (last,) = expand(step, "4 * 6 = 24")
    last.fate, last.answer, last.check = "answer", "(13 - 9) * (10 - 4)", Check(1, True, "It makes 24.")
    return tree


@pytest.fixture
def record(tree, record_of):
    return record_of(tree, tree.nodes[-1])


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other modules' asyncio.run would meet
def browser():
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a record, some HTML or an address. The test fails on any console error, dialog or outside request."""
    faults, pages = [], []

    def open_page(source, **options):
        url = source
        if not str(source).startswith("http://127.0.0.1"):
            file = tmp_path / f"{len(pages)}.html"
            file.write_text(source if isinstance(source, str) else to_html(source), encoding="utf-8")
            url = file.as_uri()
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}, "reduced_motion": "reduce"} | options)
        pages.append(page)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        return page

    open_page.faults = faults
    yield open_page
    for page in pages:
        page.close()
    assert faults == []
