"""Picks the source of the labels, and reads the user's files."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from thinktree.bench.problems import select
from thinktree.core.abilities import Checks, Grades, KnowsValues, ListsMoves
from thinktree.core.errors import Illegal, InputError
from thinktree.core.task import Task
from thinktree.core.text import as_problem, clip
from thinktree.data import Row
from thinktree.runtime.verifier import Checker
from thinktree.train import labels, oracle, solutions
from thinktree.train.labels import Label
from thinktree.train.options import Options

MOST_STEPS = 1000  # of one row
_LABEL_COLUMNS = ("label", "correct")
_WORDS = dict.fromkeys(("true", "yes", "good", "right"), 1.0) | dict.fromkeys(("false", "no", "bad", "wrong"), 0.0)


def gather(
    task: Task,
    checkers: Sequence[Checker],
    options: Options,
    task_options: Mapping[str, Any],
    before_long_work: Callable[[], object] = lambda: None,
) -> tuple[list[Label], dict[str, Any]]:
    """The labels, less what is held out for a test, and an account of them."""
    _check_source(options)
    rows = _rows(task, options.data, options.rows, options) if options.data else []
    tests = {row.problem for row in _test_rows(task, options)}
    barred = labels.surroundings(task, tests)
    seed = options.seed or 0
    targets = {row.problem: row.text("target", "answer") for row in rows}
    problems = [problem for problem in targets if labels.start(task, problem).key not in barred]
    labelled = any(row.cells.keys() & {"steps", *_LABEL_COLUMNS} for row in rows[:1])
    if options.rollouts or options.runs or not labelled:
        before_long_work()
    if options.rollouts:
        source = "roll-outs"
        problems = problems or oracle.made_up(task, options.practice or 0, seed)
        if not problems:
            raise InputError("--rollouts needs problems to solve. Give --data, with their targets.")
        if not (any(targets.values()) or checkers or isinstance(task, (Checks, Grades))):
            raise InputError(f"Nothing could grade the roll-outs. Give {options.data} a 'target' column, or --check.")
        model = options.rollout_model or f"local:{options.model}"
        search = dict(task_options, model=model, base_url=options.base_url, seed=seed)
        solved = solutions.rolled_out(problems, options.rollouts, search, options.store, options.ray)
        found = solutions.solution_labels(task, checkers, solved, targets)
    elif labelled and not options.runs:
        source = "rows"
        found = [label for row in rows for label in _labels(task, row)]
    elif isinstance(task, KnowsValues) and isinstance(task, ListsMoves) and not options.runs:
        problems = list(dict.fromkeys(problems + oracle.made_up(task, options.practice or 0, seed)))
        if not problems:
            raise InputError(f"The oracle of '{task.name}' needs problems to label. Give them with --data.")
        source = "the oracle"
        found = list(oracle.oracle_labels(task, problems, barred, seed))
    else:
        solved, known = solutions.stored(task, options.runs or options.store, targets)
        source = "stored runs"
        found = solutions.solution_labels(task, checkers, solved, known)
    return labels.without(found, barred), {"source": source, "test_problems": len(tests), "test_states": len(barred)}


def _check_source(options: Options) -> None:
    if options.runs and options.rollouts:
        raise InputError("Give one source of labels: --runs or --rollouts.")
    for name, needs in (("rows", "data"), ("ray", "rollouts"), ("rollout_model", "rollouts"), ("base_url", "rollouts")):
        if getattr(options, name) and not getattr(options, needs):
            raise InputError(f"--{name.replace('_', '-')} needs --{needs}.")


def _test_rows(task: Task, options: Options) -> list[Row]:
    if not options.hold_out and not options.hold_out_rows:
        return []
    path = options.hold_out or options.data
    if not path:
        raise InputError("--hold-out-rows needs a file: --hold-out or --data.")
    return _rows(task, path, options.hold_out_rows, options)


def _rows(task: Task, path: str, spans: str | None, options: Options) -> list[Row]:
    chosen = select(path, spans, options.problem_column, None, options.encoding)
    rows = [row._replace(problem=as_problem(row.problem)) for _, row in chosen]
    for row in rows:
        try:
            task.start(row.problem)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
    return rows


def _labels(task: Task, row: Row) -> Iterator[Label]:
    text = (row.text(*_LABEL_COLUMNS) or "").strip().lower()
    value = float(text) if re.fullmatch(r"[01]?\.\d{1,20}|[01]", text) else _WORDS.get(text, -1)
    if not 0 <= value <= 1:
        raise InputError(f"{row.where}: the label must be true, false or a share from 0 to 1, not {clip(text, 40)!r}.")
    root = labels.start(task, row.problem)
    try:
        path = list(labels.follow(task, root, _steps(row))) or [root]
    except Illegal as error:
        raise InputError(f"{row.where}: a step breaks the rules ({error}). Fix or delete the row.") from None
    # A finished game's last state shows only its outcome, so the label speaks for the states on the way.
    played_out = labels.is_finished(task, path[-1])
    return (Label(state, value) for state in (path if played_out else path[-1:]))


def _steps(row: Row) -> list[str]:
    steps = row.cells.get("steps", row.text("answer", "solution"))
    if isinstance(steps, str):
        steps = _listed(steps) if "steps" in row.cells else [steps]
    if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
        raise InputError(f'{row.where}: \'steps\' must be a list of texts, as in ["First...", "Then..."].')
    if sum(step.count("\n") + 1 for step in steps) > MOST_STEPS:
        raise InputError(f"{row.where}: its steps pass the limit of {MOST_STEPS:,} lines. Shorten or delete the row.")
    return steps


def _listed(cell: str) -> list[Any]:
    """In a CSV file a list is written as JSON. Any other text is one step."""
    if cell.lstrip().startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            return list(json.loads(cell))
    return [cell]
