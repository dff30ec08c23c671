"""The command `bench`."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from thinktree.api import settings
from thinktree.cli import options
from thinktree.cli.output import complain, console, say, say_json
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import count, dollars
from thinktree.core.usage import Budget

if TYPE_CHECKING:
    from thinktree.bench.experiment import Progress

_COMPARE = Group("What to compare (repeat any of these)", sort_key=0)
_TOTAL = Group("Caps on the whole bench (hard limits)", sort_key=3)
_SEVERAL = ("method", "judge", "width", "samples", "budget_tokens", "budget_usd", "seed")


def _single(group: type, title: str, place: int) -> Any:
    """A group of `solve`'s options, without those that a bench takes several times."""
    fields = [
        (each.name, each.type, dataclasses.field(default=None, metadata=each.metadata))
        for each in dataclasses.fields(group)
        if each.name not in _SEVERAL
    ]
    single = dataclasses.make_dataclass(group.__name__, fields, kw_only=True)
    single.__module__ = __name__  # cyclopts does not look inside a class that seems to be Python's own
    return Annotated[single | None, Parameter(name="*", group=Group(title, sort_key=place))]


if TYPE_CHECKING:
    Search = object
    RunBudget = object
else:
    Search = _single(settings.SearchOptions, "Search", 2)
    RunBudget = _single(settings.BudgetOptions, "Other limits on each run", 3)


def _axis(help: str) -> Parameter:
    return Parameter(group=_COMPARE, help=help)


def bench(
    *,
    data: Annotated[
        str | None, Parameter(help="A file, or game24, crosswords, writing, gsm8k, gsm8k-train or humaneval.")
    ] = None,
    out: Annotated[str | None, Parameter(help="The folder for results. Alone, it prints their report again.")] = None,
    rows: Annotated[str | None, Parameter(help="From 1, inclusive: 901-1000, or 1-10,25, or 1-96:5.")] = None,
    problem_column: Annotated[str | None, Parameter(help="The problem's column, if it has another name.")] = None,
    target_column: Annotated[str | None, Parameter(help="The target's column (target, else answer).")] = None,
    parallel: Annotated[int | None, Parameter(help="Problems at a time on a worker (16; embedded model: 4).")] = None,
    ray: Annotated[str | None, Parameter(help="Spread the problems over the Ray cluster at this address.")] = None,
    controls: Annotated[bool, Parameter(help="Add the task's controls that need no model.")] = True,
    match: Annotated[bool, Parameter(help="Lengthen self-consistency to the dearest method's tokens.")] = True,
    trees: Annotated[int, Parameter(help="Runs whose trees get a page, failures first (300).")] = 300,
    dry_run: Annotated[bool, Parameter(negative="", help="Check the input and estimate the cost.")] = False,
    json: options.Json = False,
    store: Annotated[str | None, Parameter(help="The store's file, or 'off'. (THINKTREE_STORE, else in --out)")] = None,
    method: Annotated[
        list[str] | None,
        _axis("A method, or one with its own options: 'beam width=5'. (cot, self-consistency, a tree)"),
    ] = None,
    judge: Annotated[list[str] | None, _axis("value, vote, consensus, tests, oracle or random.")] = None,
    width: Annotated[list[int] | None, _axis("States kept.")] = None,
    samples: Annotated[list[int] | None, _axis("Judgments of a state (self-consistency: chains).")] = None,
    budget_tokens: Annotated[list[int] | None, _axis("Most tokens of one run.")] = None,
    budget_usd: Annotated[list[float] | None, _axis("Most dollars of one run.")] = None,
    seed: Annotated[list[int] | None, _axis("Every problem is run under each seed (0).")] = None,
    total_usd: Annotated[float | None, Parameter(group=_TOTAL, help="Dollars.")] = None,
    total_tokens: Annotated[int | None, Parameter(group=_TOTAL, help="Prompt and reply tokens.")] = None,
    total_requests: Annotated[int | None, Parameter(group=_TOTAL, help="Requests.")] = None,
    task_options: options.Task = None,
    search: Search = None,
    budget: RunBudget = None,
    model_options: options.Model = None,
    prompts: options.Prompts = None,
    tuning: options.Tuning = None,
) -> int:
    """Compare methods on a data set: whether search pays, and why it fails."""
    from thinktree.bench import experiment

    given = options.merged(task_options, search, budget, model_options, prompts, tuning)
    axes = (method, judge, width, samples, budget_tokens, budget_usd, seed)
    given |= {name: values for name, values in zip(_SEVERAL, axes, strict=True) if values}
    total, failure = Budget(tokens=total_tokens, usd=total_usd, requests=total_requests), None
    if data is None and (out is None or given or rows or dry_run or total != Budget()):
        raise InputError("Give the problems with --data FILE. To print an earlier report, give --out DIR alone.")
    chosen: dict[str, Any] = {"rows": rows, "problem_column": problem_column, "target_column": target_column}
    chosen |= {"controls": controls, "match": match}
    if data is None:
        report = experiment.read_report(str(out), trees)
    elif dry_run:
        estimate = experiment.estimate(data, **chosen, **given)
        say_json(estimate) if json else say(
            "\n".join([*estimate["arms"], "", _estimate(estimate, total), "Nothing was called."])
        )
        return 0
    else:
        chosen |= {"out": out, "total": total, "parallel": parallel, "ray": ray, "store": store, "trees": trees}
        try:
            with _progress(total) as on_progress:
                report = experiment.bench(data, on_progress=on_progress, **chosen, **given)
        except ThinktreeError as error:
            if error.result is None or not error.result.summary["problems"]:
                raise
            report, failure = error.result, error
    complain(f"The report is {report.folder / 'report.html'}, with JSON and CSV beside it.")
    say_json(report.summary) if json else say(str(report))
    if failure:
        raise failure
    return 130 if data is not None and report.summary["stopped"] == "interrupted" else 0


def _estimate(estimate: dict[str, Any], total: Budget) -> str:
    shape = [
        count(estimate["problems"], "problem"),
        count(len(estimate["arms"]), "arm"),
        count(estimate["seeds"], "seed"),
    ]
    money = "price unknown (see --price)" if estimate["usd"] is None else dollars(estimate["usd"])
    caps = [count(cap, unit) for cap, unit in ((total.tokens, "token"), (total.requests, "request")) if cap is not None]
    caps += [] if total.usd is None else [dollars(total.usd)]
    return (
        f"{' x '.join(shape)}. Estimated cost, with every reply at its limit: {count(estimate['tokens'], 'token')}, "
        f"{money}. " + (f"It stops at {' or '.join(caps)}." if caps else "--total-usd or --total-tokens sets a cap.")
    )


@contextlib.contextmanager
def _progress(total: Budget) -> Iterator[Callable[["Progress"], None]]:
    from rich import progress

    columns = ("runs", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    bar = progress.Progress(
        *columns, "{task.description}", console=console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )

    def update(now: "Progress") -> None:
        if not bar.task_ids:
            complain(_estimate(now.estimate, total))
            bar.add_task("", total=now.runs, completed=now.done)
            bar.start()
        parts = [count(now.tokens, "token"), now.usd and dollars(now.usd), now.errors and count(now.errors, "error")]
        text = ", ".join(part for part in parts if isinstance(part, str))
        bar.update(bar.task_ids[0], total=now.runs, completed=now.done, description=text)

    try:
        yield update
    finally:
        if not bar.disable:
            bar.stop()
