"""Grades given answers. Only a grader sees a target."""

import asyncio
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field

from thinktree.core.abilities import Grade, Grades
from thinktree.core.answers import same_answer
from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.runtime.verifier import Checker, check_answer


@dataclass
class Grader:
    """Of one problem. It grades each different answer once."""

    task: Task
    checkers: Sequence[Checker]
    problem: str
    target: str | None
    _grades: dict[str, Grade] = field(default_factory=dict)

    async def grade(self, answer: str) -> Grade:
        if answer not in self._grades:
            self._grades[answer] = await self._grade(answer)
        return self._grades[answer]

    async def _grade(self, answer: str) -> Grade:
        """By the task's own grader, else against the target, else by the rules that check an answer in a search."""
        if isinstance(self.task, Grades):
            return await asyncio.to_thread(self.task.grade, self.problem, answer, self.target)
        if self.target is not None:
            return {"correct": await asyncio.to_thread(same_answer, answer, self.target, self.problem)}
        verdict = check_answer([self.task.check, *self.checkers], self.problem, answer)
        check = await verdict if inspect.isawaitable(verdict) else verdict
        if check is None:
            raise InputError(
                f"The task '{self.task.name}' has no rule to grade by. Give a 'target' column, or --check."
            )
        return {"correct": check.passed is True} | ({"score": check.value} if check.passed is None else {})
