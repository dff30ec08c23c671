"""Labels from graded solutions, stored or fresh. A state's value is the share of its completions that were right."""

import contextlib
import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from thinktree.bench.folder import Folder
from thinktree.config import effects, stores
from thinktree.config.arguments import Arguments
from thinktree.config.resolution import resolve
from thinktree.config.session import Session
from thinktree.core.errors import Illegal, InputError, ThinktreeError
from thinktree.core.task import Task
from thinktree.core.text import as_problem
from thinktree.runner.grading import Grader
from thinktree.runner.job import Job
from thinktree.runner.many import Runner
from thinktree.runner.result import Result, read_result
from thinktree.runtime.blocking import block
from thinktree.runtime.files import user_path
from thinktree.runtime.verifier import Checker
from thinktree.train.labels import Label, State, follow, start

Targets = Mapping[str, str | None]  # by problem

log = logging.getLogger("thinktree")

AT_ONCE = 8  # problems that a worker rolls out together


class Solution(NamedTuple):
    problem: str
    steps: tuple[str, ...]
    answer: str
    passed: bool | None  # by the run's own check


def stored(task: Task, place: str | None, targets: Targets) -> tuple[list[Solution], Targets]:
    """The solutions in a store's or a bench's runs of this task, on these problems if any, and their targets."""
    store_file = place
    found: list[Solution] = []
    if place and user_path(place).is_dir():
        with contextlib.closing(Folder(user_path(place))) as bench:
            own = {as_problem(problem.text): problem.target for problem, _ in bench.problems()}
            store_file = str(bench.store or "off")
        targets = {problem: target or own.get(problem) for problem, target in targets.items()} or own
    with stores.existing(store_file) as store:
        for summary in store.runs():
            if summary["settings"].get("task") == task.name and (not targets or summary["problem"] in targets):
                found += _solutions(read_result(store.record(summary["run"])))
    if not found:
        which = " on these problems" if targets else ""
        raise InputError(
            f"{place or 'The store'} holds no finished path of the task '{task.name}'"
            f"{which}. Run 'thinktree bench' first, or give labelled --data."
        )
    return found, targets


def rolled_out(
    problems: Sequence[str], n: int, options: Mapping[str, Any], store: str | None, ray: str | None
) -> list[Solution]:
    """`n` fresh solutions of each problem. They are stored as runs, so asking again costs nothing."""
    given, options = options.keys(), dict(options, method="best-of-n", judge="random", branch=n)
    plan = resolve(Arguments.of(options), Session())
    effects.refuse_unused(plan, among=given)
    runner = Runner(plan.models.values(), parallel=AT_ONCE, ray=ray)

    async def roll_out_all() -> dict[str, list[Solution]]:
        async with runner.working(functools.partial(_roll_out, options), store):
            return {done.item: done.result async for done in runner.results(problems)}

    with runner.connected():
        found = block(roll_out_all())
    return [solution for problem in problems for solution in found[problem]]


async def _roll_out(options: Mapping[str, Any], problem: str, session: Session) -> list[Solution]:
    try:
        return _solutions(await Job(problem, Arguments.of(options), session).run())
    except ThinktreeError as error:
        error.result = None  # a tree need not survive the way back from a worker
        raise


def _solutions(result: Result) -> list[Solution]:
    return [
        Solution(result.problem, tuple(node.steps), node.answer, node.check.passed if node.check else None)
        for node in result.tree
        if node.answer is not None
    ]


def solution_labels(
    task: Task, checkers: Sequence[Checker], solutions: Sequence[Solution], targets: Targets
) -> list[Label]:
    grades = block(_grades(task, checkers, solutions, targets))
    if solutions and all(right is None for right in grades):
        raise InputError(
            f"No rule or target grades these solutions of the task '{task.name}'. "
            "Give --data with the problems and their targets, or --check."
        )
    ungraded = grades.count(None)
    if ungraded:
        log.warning(f"{ungraded:,} of {len(grades):,} solutions have no target or check, and are left out.")
    states: dict[tuple[str, str], State] = {}
    outcomes: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for solution, right in zip(solutions, grades, strict=True):
        if right is None:
            continue
        for state in _legal_part(task, solution):
            states.setdefault((state.problem, state.key), state)
            outcomes[state.problem, state.key].append(right)
    return [Label(state, fmean(outcomes[key])) for key, state in states.items()]


def _legal_part(task: Task, solution: Solution) -> Iterable[State]:
    with contextlib.suppress(Illegal):
        yield from follow(task, start(task, solution.problem), solution.steps)


async def _grades(
    task: Task, checkers: Sequence[Checker], solutions: Sequence[Solution], targets: Targets
) -> list[bool | None]:
    """As a bench would grade them. With no target, a run's own check stands."""
    known: dict[tuple[str, str], bool | None] = {}
    for problem, _, answer, passed in solutions:
        if (problem, answer) not in known:
            known[problem, answer] = passed
            target = targets.get(problem)
            if target is not None or passed is None:
                with contextlib.suppress(InputError):  # nothing to grade it by
                    grade = await Grader(task, checkers, problem, target).grade(answer)
                    known[problem, answer] = bool(grade["correct"])
    return [known[solution.problem, solution.answer] for solution in solutions]
