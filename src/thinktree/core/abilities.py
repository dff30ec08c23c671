"""What only some tasks can do. A task has an ability if it defines the method: ask with `isinstance`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from thinktree.core.task import Task

Grade = dict[str, bool | float]  # "correct", and the task's other measures


class Ability(ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, task: type) -> bool:
        return all(getattr(task, name, None) is not getattr(Task, name, None) for name in cls.__abstractmethods__)


class ListsMoves(Ability):
    @abstractmethod
    def moves(self, state: Any) -> Sequence[str]:
        """Every legal thought."""


class KnowsValues(Ability):
    @abstractmethod
    def oracle(self, state: Any) -> float:
        """The exact value of a state. In a search, only the `oracle` judge calls it."""


class AnswersInPart(Ability):
    @abstractmethod
    def partial_answer(self, state: Any) -> str | None:
        """What an unfinished state is worth returning as, if anything."""


class Checks(Ability):
    @abstractmethod
    def check(self, problem: str, answer: str) -> Any: ...


class Weighs(Ability):
    evidence: dict[str, Any]  # optional: by answer, JSON values that `check` notes, and that a resumed run gets back

    @abstractmethod
    def weigh(self, answers: Sequence[str]) -> Sequence[float] | None:
        """New values for all the checked answers so far, where each one's worth depends on the others."""


class Grades(Ability):
    @abstractmethod
    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        """Measure an answer. Only a grader sees a target, so none can leak into a search."""
