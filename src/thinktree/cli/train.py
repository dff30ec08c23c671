"""The commands `train judge` and `train proposer`."""

import contextlib
import dataclasses
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from cyclopts import Parameter

from thinktree.cli import options
from thinktree.cli.output import console, say, say_json
from thinktree.train import Report, card, train_judge, train_proposer
from thinktree.train.options import FitOptions, LabelOptions

Out = Annotated[str, Parameter(help="The folder to write. The same command again goes on from its checkpoint.")]
_takes = options.takes(options.TASK, ("Labels", LabelOptions), ("Training", FitOptions))


@_takes
def judge(*, out: Out, json: options.Json = False, **given: Any) -> int:
    """Train a judge, for --judge FOLDER."""
    return _train(train_judge, out, given, json)


@_takes
def proposer(*, out: Out, json: options.Json = False, **given: Any) -> int:
    """Train a model on the steps that led to right answers, for --model local:FOLDER."""
    return _train(train_proposer, out, given, json)


train = [judge, proposer]


def _train(run: Callable[..., Report], out: str, arguments: dict[str, Any], json: bool) -> int:
    with _progress() as on_progress:
        report = run(out, on_progress=on_progress, **arguments)
    if json:
        say_json(dataclasses.asdict(report))
        return 0
    say("\n".join([*card.curve(report), "", *card.facts(report)]))
    say(f"Use it with: {card.flag(report, shlex.quote(out))}", "bold")
    return 0


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[Report], None]]:
    """A bar for a person to see; in a log, a line for each validation."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    line, shown = bar.add_task("finding labels and loading the model", total=None), 0

    def update(report: Report) -> None:
        nonlocal shown
        text = f"step {report.steps:,}, validation {report.measure} {report.curve[-1][report.measure]:.3f}"
        bar.update(line, total=1, completed=report.done, description=text)
        if bar.disable and len(report.curve) > shown:
            print(f"{report.done:.0%}: {text}", file=sys.stderr)
        shown = len(report.curve)

    if bar.disable:
        yield update
    else:
        with bar:
            yield update
