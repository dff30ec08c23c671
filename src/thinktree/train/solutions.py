"""Labels from graded solutions, stored or fresh. A state's value is the share of its completions that were right."""

import asyncio
import contextlib
import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from thinktree.api import grading, stores
from thinktree.api.result import Result, read_result
from thinktree.api.solving import solve
from thinktree.core.errors import Illegal, InputError, ThinktreeError, require
from thinktree.core.task import Task
from thinktree.runtime.checks import Checker
from thinktree.train.labels import Label, State, follow, start

log = logging.getLogger("thinktree")

AT_ONCE = 8  # problems rolled out together


class Solution(NamedTuple):
    problem: str
    steps: tuple[str, ...]
    answer: str
    passed: bool | None  # by the run's own check


def stored(task: Task, place: str | None, problems: Mapping[str, str | None]) -> list[Solution]:
    """The solutions in a store's runs of this task, or in the stores of a folder; of these problems, if any."""
    folder = Path(place or "").expanduser()
    paths = sorted(map(str, folder.glob("*.db"))) if place and folder.is_dir() else [place]
    found: list[Solution] = []
    for path in paths:
        with stores.existing(path) as store:
            for summary in store.runs():
                if summary["settings"].get("task") == task.name and (not problems or summary["problem"] in problems):
                    found += _solutions(read_result(store.record(summary["run"])))
    if not found:
        raise InputError(
            f"{place or 'The store'} holds no finished path of the task '{task.name}'"
            f"{' on the problems of --data' * bool(problems)}. Run 'thinktree bench' first, or give labelled --data."
        )
    return found


def rolled_out(problems: Sequence[str], n: int, options: Mapping[str, Any], ray: str | None) -> list[Solution]:
    """`n` fresh solutions of each problem. They are stored as runs, so asking again costs nothing."""
    one = functools.partial(_roll_out, dict(options, method="best-of-n", judge="random", branch=n))
    if ray:
        return [solution for some in _on_ray(one, problems, ray) for solution in some]
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        return [solution for some in pool.map(one, problems) for solution in some]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _roll_out(options: Mapping[str, Any], problem: str) -> list[Solution]:
    try:
        return _solutions(solve(problem, **options))
    except ThinktreeError as error:
        error.result = None  # a tree need not survive the way back from a worker
        raise


def _on_ray(work: Any, problems: Sequence[str], address: str) -> list[list[Solution]]:
    require("ray", "--ray", "ray")
    import os

    import ray

    ours = not ray.is_initialized()
    try:
        if ours:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            own: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own if address == "local" else {})
        remote = ray.remote(lambda problem: work(problem))
        return list(ray.get([remote.remote(problem) for problem in problems]))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at {address}. Start one, or use --ray local.") from error
    finally:
        if ours:
            ray.shutdown()


def _solutions(result: Result) -> list[Solution]:
    return [
        Solution(result.problem, tuple(node.steps), node.answer, node.check.passed if node.check else None)
        for node in result.tree
        if node.answer is not None
    ]


def solution_labels(
    task: Task, checkers: Sequence[Checker], solutions: Sequence[Solution], targets: Mapping[str, str | None]
) -> Iterator[Label]:
    with ThreadPoolExecutor(1) as thread:  # this one may have a loop already, as a notebook's does
        grades = thread.submit(lambda: asyncio.run(_grades(task, checkers, solutions, targets))).result()
    if solutions and all(right is None for right in grades):
        raise InputError(
            f"No rule or target grades these solutions of the task '{task.name}'. "
            "Give --data with the problems and their targets, or --check."
        )
    if ungraded := grades.count(None):
        log.warning(f"{ungraded:,} of {len(grades):,} solutions have no target or check, and are left out.")
    states, outcomes = dict[tuple[str, str], State](), defaultdict[tuple[str, str], list[bool]](list)
    for solution, right in zip(solutions, grades, strict=True):
        for state in _legal_part(task, solution) if right is not None else ():
            states.setdefault((state.problem, state.key), state)
            outcomes[state.problem, state.key].append(bool(right))
    return (Label(state, fmean(outcomes[key])) for key, state in states.items())


def _legal_part(task: Task, solution: Solution) -> Iterable[State]:
    with contextlib.suppress(Illegal):
        yield from follow(task, start(task, solution.problem), solution.steps)


async def _grades(
    task: Task, checkers: Sequence[Checker], solutions: Sequence[Solution], targets: Mapping[str, str | None]
) -> list[bool | None]:
    known: dict[tuple[str, str], bool | None] = {}
    for problem, _, answer, passed in solutions:
        if (problem, answer) not in known:
            known[problem, answer] = passed
            if (target := targets.get(problem)) is not None or passed is None:
                with contextlib.suppress(InputError):  # nothing to grade it by
                    grade = await grading.grade(task, checkers, problem, answer, target)
                    known[problem, answer] = bool(grade["correct"])
    return [known[solution.problem, solution.answer] for solution in solutions]
