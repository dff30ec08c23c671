"""The commands `solve` and `resume`."""

import re
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from thinktree.cli import options
from thinktree.cli.output import complain, count, dollars, say, say_json, spend, writable, write
from thinktree.core.errors import InputError, ThinktreeError

if TYPE_CHECKING:
    from thinktree.api.job import Job, Progress
    from thinktree.api.result import Result

Html = Annotated[str | None, Parameter(help="Also write the tree to this page.")]
Quiet = Annotated[bool, Parameter(alias="-q", negative="", help="Print the answer alone.")]


def solve(
    problem: Annotated[str | None, Parameter(allow_leading_hyphen=True, help="Text, or - for standard input.")] = None,
    /,
    *,
    file: Annotated[str | None, Parameter(help="Read the problem from this file.")] = None,
    dry_run: Annotated[bool, Parameter(negative="", help="Show the first prompts and the most it can cost.")] = False,
    json: options.Json = False,
    quiet: Quiet = False,
    html: Html = None,
    store: options.Store = None,
    task_options: options.Task = None,
    search: options.Search = None,
    budget: options.Budget = None,
    model_options: options.Model = None,
    prompts: options.Prompts = None,
    tuning: options.Tuning = None,
) -> int:
    """Search for an answer."""
    import asyncio

    from thinktree.api.job import Job
    from thinktree.api.preview import preview
    from thinktree.api.recipe import Recipe

    text = _problem(problem, file)
    recipe = Recipe.of(options.merged(task_options, search, budget, model_options, prompts, tuning))
    if dry_run:
        (say_json if json else _say_preview)(asyncio.run(preview(Job(text, recipe))))
        return 0
    return _run(lambda on_progress: Job(text, recipe, store, on_progress), json, quiet, html, store)


def resume(
    run: options.Run = "last",
    /,
    *,
    json: options.Json = False,
    quiet: Quiet = False,
    html: Html = None,
    store: options.Store = None,
    task_options: options.Task = None,
    search: options.Search = None,
    budget: options.Budget = None,
    model_options: options.Model = None,
    prompts: options.Prompts = None,
    tuning: options.Tuning = None,
) -> int:
    """Go on with a stopped run, under its own options or a larger budget."""
    from thinktree.api.job import Job

    changes = options.merged(task_options, search, budget, model_options, prompts, tuning)
    return _run(lambda on_progress: Job.resuming(run, changes, store, on_progress), json, quiet, html, store)


def _problem(problem: str | None, file: str | None) -> str:
    from thinktree.runtime.files import LARGEST, decode, read_text

    if problem is not None and re.fullmatch(r"--?[a-z][\w-]*(=.*)?", problem):
        raise InputError(f"Unknown option {problem.partition('=')[0]}. See --help.")
    if (problem is None) == (file is None):
        raise InputError('Give one problem: as text (thinktree solve "What is 17 * 23?"), as -, or with --file PATH.')
    if problem == "-":
        return decode(sys.stdin.buffer.read(LARGEST + 1), "Standard input")
    return read_text(file) if file is not None else str(problem)


def _run(
    make: Callable[["Progress | None"], "Job"], json: bool, quiet: bool, html: str | None, store: str | None
) -> int:
    from thinktree.api.solving import run_job
    from thinktree.cli.progress import progress

    page, failure = html and writable(html), None
    with progress() as on_progress:
        job = make(on_progress)
        try:
            result = run_job(job)
        except ThinktreeError as error:
            if error.result is None:
                raise
            result, failure = error.result, error
    if json:
        say_json(result.to_dict())
    elif quiet:
        say(result.answer) if result.answer is not None else failure or complain(result.reason)
    elif not failure or result.usage.requests:
        _say_result(result, job.saved, store)
    if page:
        write(page, result.to_html())
    if failure:
        raise failure
    return 130 if result.stopped == "interrupted" else 1 if result.answer is None else 0


def _say_result(result: "Result", saved: bool, store: str | None) -> None:
    if result.answer is not None:
        say(result.answer, "bold green" if result.status == "solved" else "bold")
        say()
    if result.path and result.answer is not None and [result.answer] != result.path and "```" not in result.path[0]:
        for number, step in enumerate(result.path, 1):
            say(f"{number:>3}. " + step.replace("\n", "\n     "))
        say()
    if result.answer is None and result.best and result.best.answer:
        say(f"No answer. The closest attempt:\n\n{result.best.answer}\n")
    score = f" (score {result.score:.2f})" if result.status == "answered" and result.score is not None else ""
    say(f"{result.status.replace('_', ' ')}{score}: {result.reason}")
    cost = f"{result.settings['method']}: {count(result.nodes, 'node')}, {spend(result.usage)}, {result.usage.seconds:.1f} s"
    if result.paid.requests < result.usage.requests:
        cost += f"; bought now: {spend(result.paid) if result.paid.requests else 'nothing, it was all in the store'}"
    if result.lost_requests:
        cost += f"; {count(result.lost_requests, 'unanswered request')} may have been billed too"
    say(cost, "dim")
    if saved:
        where = f" --store {shlex.quote(store)}" if store else ""
        larger = {"budget": " (add a larger --budget-...)"}.get(result.stopped, "")
        action = f"view {result.run}{where}" if result.stopped == "finished" else f"resume {result.run}{where}{larger}"
        say(f"run {result.run}, seed {result.settings['seed']}: thinktree {action}", "dim")


def _say_preview(preview: dict[str, Any]) -> None:
    shown = ("task", "method", "proposer", "judge", "width", "branch", "depth", "chains", "steps", "model")
    say(", ".join(f"{name} {preview['settings'][name]}" for name in shown if name in preview["settings"]), "bold")
    for prompt in preview["prompts"]:
        say(
            f"\nFirst '{prompt['role']}' prompt, for {count(prompt['samples'], 'sample')} of up to {prompt['max_tokens']:,} tokens:",
            "bold",
        )
        for message in prompt["messages"] + [{"role": "assistant begins", "content": prompt["prefill"]}] * bool(
            prompt["prefill"]
        ):
            say(f"  [{message['role']}] " + message["content"].replace("\n", "\n    "))
    most, estimate = preview["most"], preview["estimate"]
    limits = [count(most[unit + "s"], unit) for unit in ("token", "request", "second") if most[unit + "s"] is not None]
    say(
        f"\nIt can cost at most {', '.join([*limits, 'an unknown price (see --price)' if most['usd'] is None else dollars(most['usd'])])}.",
        "bold",
    )
    if estimate:
        money = f", {dollars(estimate['usd'])}" if estimate["usd"] else ""
        say(
            f"A full tree of this shape, with every reply at its limit: about {count(estimate['tokens'], 'token')}{money}."
        )
    say("Nothing was called.")
