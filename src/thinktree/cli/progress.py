"""A search's live progress, on standard error, and only for a person to see."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from thinktree.cli.output import console, spend
from thinktree.core.text import clip, count, printable
from thinktree.runner.result import Result

STEPS_SHOWN = 6


@contextlib.contextmanager
def progress() -> Iterator[Callable[[Result], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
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
        depth = f"depth {result.best.depth if result.best else 0}, {count(result.nodes, 'node')}"
        if result.best and result.best.check:
            metric = result.best.metric
            depth += f", best {result.best.value:.0%} of the check" if metric is None else f", best score {metric:.6g}"
        line = f"run {result.run}: {depth}, {spend(result.usage)}, {time.monotonic() - started:.0f} s"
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
