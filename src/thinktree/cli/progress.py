"""Progress on standard error: live in a terminal, and elsewhere a plain line now and then."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from thinktree.cli.output import complain, console, spend
from thinktree.core.gist import scores_apart
from thinktree.core.text import clip, count, printable
from thinktree.runner.result import Result

if TYPE_CHECKING:
    from rich.progress import Progress

STEPS_SHOWN = 6
FIRST_LINE, NEXT_LINES = 10.0, 30.0  # seconds before each


@contextlib.contextmanager
def plain_lines(describe: Callable[[], str]) -> Iterator[None]:
    """For a log. They come by the clock, so also while one request or check takes long."""
    started, ended = time.monotonic(), threading.Event()

    def tell() -> None:
        pause = FIRST_LINE
        with contextlib.suppress(OSError):  # nobody reads the log any more
            while not ended.wait(pause):
                complain(f"{describe()}, {time.monotonic() - started:.0f} s")
                pause = NEXT_LINES

    teller = threading.Thread(target=tell, daemon=True)
    if not sys.stderr.isatty():
        teller.start()
    try:
        yield
    finally:
        ended.set()
        if teller.is_alive():
            teller.join()


def bar_in_words(bar: "Progress", unit: str) -> str:
    """What a progress bar would show."""
    task = next(iter(bar.tasks), None)
    if not task or not task.description:
        return "getting ready"
    return f"{int(task.completed):,} of {count(int(task.total or 0), unit)} done, {task.description}"


def _standing(result: Result) -> str:
    best = result.best
    parts = [f"depth {best.depth if best else 0}", count(result.nodes, "node")]
    if best and best.metric is not None:
        score = best.metric  # read once, since the search may measure it again meanwhile
        scores = [node.metric for node in result.tree if node.metric is not None]
        parts.append(f"best score {scores_apart([score, *scores])[score]}")
    elif best and best.check and result.tree.root.metric is None:
        share = best.value if best.value >= 1 else min(best.value, 0.99)  # 100% would say that it passes
        parts.append(f"best {share:.0%} of the check")
    return f"run {result.run}: {', '.join(parts)}, {spend(result.usage)}"


@contextlib.contextmanager
def progress(quiet: bool = False) -> Iterator[Callable[[Result], None] | None]:
    """Gives a search's `on_progress`."""
    if sys.stderr.isatty():
        with _live() as update:
            yield update
    elif quiet:
        yield None
    else:
        latest = deque[Result](maxlen=1)
        with plain_lines(lambda: _standing(latest[0]) if latest else "getting ready"):
            yield latest.append


@contextlib.contextmanager
def _live() -> Iterator[Callable[[Result], None]]:
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner, started = Spinner("dots", style="cyan"), time.monotonic()
    latest: list[Result] = []

    def draw() -> Group:
        if not latest:
            return Group()
        result = latest[0]
        line = f"{_standing(result)}, {time.monotonic() - started:.0f} s"
        spinner.update(text=Text(f"{line}  (Ctrl-C: best answer so far)", no_wrap=True, overflow="ellipsis"))
        steps = [f"  {printable(clip(step, 300))}" for step in result.path[-STEPS_SHOWN:]]
        return Group(spinner, *(Text(step, "dim", no_wrap=True, overflow="ellipsis") for step in steps))

    def update(result: Result) -> None:
        latest[:] = [result]
        live.start()  # not before the first report, so that a download bar has the terminal to itself

    live = Live(get_renderable=draw, console=console(stderr=True), transient=True, refresh_per_second=4)
    try:
        yield update
    finally:
        live.stop()
