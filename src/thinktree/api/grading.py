"""Grades given answers."""

import asyncio
import inspect
from collections.abc import Sequence

from thinktree.core.errors import InputError
from thinktree.core.task import Grade, Task
from thinktree.runtime.verifier import Checker, check_answer


async def grade(task: Task, checkers: Sequence[Checker], problem: str, answer: str, target: str | None) -> Grade:
    """By the task's own grader, else against the target, else by the rules that check an answer in a search."""
    if task.has("grade") or target is not None:
        return await asyncio.to_thread(task.grade, problem, answer, target)
    verdict = check_answer([task.check, *checkers], problem, answer)
    check = await verdict if inspect.isawaitable(verdict) else verdict
    if check is None:
        raise InputError(f"The task '{task.name}' has no rule to grade by. Give a 'target' column, or --check.")
    return {"correct": check.passed is True} | ({"score": check.value} if check.passed is None else {})
