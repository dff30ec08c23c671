"""The three parts of a search that a user may replace. Each takes a whole wave at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from thinktree.core.task import Task
from thinktree.core.tree import Node, Score

if TYPE_CHECKING:
    from thinktree.runtime.run import Run


class Thought(NamedTuple):
    text: str
    call: int | None = None  # that wrote it
    confidence: float | None = None
    cut: bool = False  # by the token limit


class Search(ABC):
    """Decides what to extend next."""

    @abstractmethod
    async def search(self, run: "Run") -> Node | None:
        """Grow the tree. Return a node only to overrule the run's own choice of answer."""

    def size(self, depth: int) -> tuple[int, int] | None:
        """The most states that it extends and judges, for a dry run's estimate."""
        return None


class Proposer(ABC):
    """Suggests next thoughts."""

    exhaustive: bool = False  # it gives every legal move, however many were asked for
    listing: bool = False  # one reply holds all of a state's thoughts, so it is asked again only if none was legal

    def suit(self, task: Task) -> None:  # noqa: B027
        """Raise `InputError` for a task that it cannot work on."""

    @abstractmethod
    async def propose(self, run: "Run", wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        """For each node, about as many thoughts as it wants, the most promising first."""


class Judge(ABC):
    """Gives states their values."""

    absolute: bool = True  # false if scores, like votes, compare only within one call
    infallible: bool = False  # what it calls hopeless is
    samples: int = 1  # judgments of a state, unless a search asks otherwise

    def suit(self, task: Task) -> None:  # noqa: B027
        """Raise `InputError` for a task that it cannot work on."""

    @abstractmethod
    async def score(self, run: "Run", nodes: Sequence[Node], temperatures: Sequence[float]) -> Sequence[Score | None]:
        """A score for each node, from one judgment at each temperature. None is no opinion, which is not 0."""
