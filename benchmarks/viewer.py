"""How soon the page of a large run can be used: python benchmarks/viewer.py [NODES ...]

The runs are made up, in the shape of a beam search with a prompt of 1.5 KB for every node. A page counts as usable
once Chromium has drawn it, taken a real click on the root, and shown that node's panel.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from thinktree.core.model import Sample
from thinktree.core.records import Record, tree_record
from thinktree.core.tree import Call, Score, Tree
from thinktree.viewer import to_html

WORDS = "take add half twice the sum of apples price each left then so total hours miles rate 3 7 12 40 = + -".split()  # noqa: SIM905
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def beam_run(size: int, branch: int = 10, depth: int = 10) -> Record:
    rng = random.Random(0)
    instructions = " ".join(rng.choices(WORDS, k=280))
    tree = Tree()
    frontier = [tree.add(None, "A made-up problem")]
    width = size // (branch * depth) + 1
    while len(tree) < size:
        parents = [parent for parent in frontier for _ in range(branch)][: size - len(tree)]
        children = [tree.add(parent, " ".join(rng.choices(WORDS, k=14))) for parent in parents]
        for node in children:
            messages = ({"role": "user", "content": "\n".join([instructions, *node.steps])},)
            node.calls.append(len(tree.calls))
            tree.calls.append(Call("judge", "", messages, 0.7, (Sample("likely"),) * 3, 400, 3, None, 0.3))
            node.score = Score.of([rng.random() for _ in range(3)])
            tree.log("judge", node)
        children.sort(key=lambda node: -node.value)
        for rank, node in enumerate(children):
            node.fate, node.why = "kept" if rank < width else "pruned", f"{rank + 1} of {len(children)}, width {width}"
            tree.log("keep" if rank < width else "prune", node)
        frontier = children[:width]
    usage = {"requests": size - 1, "prompt_tokens": 400 * size, "completion_tokens": 3 * size, "usd": None}
    return {
        "run": "made-up",
        "problem": tree.root.thought,
        "settings": {"method": "beam"},
        "status": "no_answer",
        "stopped": "finished",
        "reason": "",
        "answer": None,
        "best": frontier[0].id,
        "usage": usage | {"seconds": 0, "estimated": False},
        "tree": tree_record(tree),
    }


def measure(page: Page, file: Path) -> dict[str, float]:
    def seconds(*actions) -> float:
        start = time.perf_counter()
        for action in actions:
            action()
            page.evaluate(DRAWN)
        return time.perf_counter() - start

    def click_root() -> None:
        x, y = page.evaluate("[viewer.stage.boxes[0].left + 4, viewer.stage.boxes[0].middle + byId('stage').offsetTop]")
        page.mouse.click(x, y)
        assert "#0" in page.inner_text("#panel h2")

    def processor_seconds() -> float:
        """Of the page's process. Other programs on a busy machine change this far less than they do the clock."""
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    return {
        "usable (s)": seconds(lambda: page.goto(file.as_uri()), click_root),
        "CPU by then (s)": processor_seconds(),
        "boxes at first": page.evaluate("viewer.stage.boxes.length"),
        "search (s)": seconds(lambda: page.fill("#search", "apples price each")),
        "unfold all (s)": seconds(lambda: page.click("#whole")),
        "pan, a frame (s)": seconds(*[lambda: page.evaluate("viewer.stage.panBy(1, 1)")] * 10) / 10,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for size in options.nodes:
            record, file = beam_run(size), Path(folder) / "tree.html"
            start = time.perf_counter()
            file.write_text(to_html(record), encoding="utf-8")
            print(f"{size:,} nodes: {file.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - start:.2f} s")
            trials = []
            for _ in range(options.repeats):
                with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                    trials.append(measure(page, file))
            for name in trials[0]:
                values = [trial[name] for trial in trials]
                print(f"  {name:18} median {statistics.median(values):.3g}, {min(values):.3g} to {max(values):.3g}")


if __name__ == "__main__":
    main()
