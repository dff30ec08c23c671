"""Takes a run from its first state to its ending: prepare, search, finish, conclude."""

import contextlib
import functools
from abc import abstractmethod

from thinktree.core.abilities import Ability, AnswersInPart
from thinktree.core.ending import Ending
from thinktree.core.text import clip
from thinktree.core.tree import Node
from thinktree.runtime import finishing
from thinktree.runtime.budget import FREE, Cost
from thinktree.runtime.ending import ending_of
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Halted, Run, Search
from thinktree.runtime.state import RunState


class Lifecycle:
    """The stages of one run. A task that needs others brings a subclass: see `HasLifecycle`."""

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.needs_search = True  # until `prepare` finds otherwise
        self._chosen: Node | None = None  # by the search itself
        state.gateway.hold = self.reserve

    async def prepare(self, dry: bool = False) -> None:
        """What comes before the search. A dry run calls this and `close`, and no other stage."""
        await self.state.prepare()

    async def run(self, search: Search, judge_lone_answer: bool = False) -> None:
        with contextlib.suppress(Halted):
            await self.prepare()
            self._chosen = await search.search(Run(self.state))
        if not self._chosen:
            with contextlib.suppress(Halted):
                await finishing.finish(self.state)
            await finishing.judge_answers(self.state, even_one=judge_lone_answer)

    def ending(self) -> Ending:
        """The answer as things stand, with no further call."""
        return ending_of(self.state, self._chosen)

    def close(self) -> None:
        """Release what `prepare` took. It is called however the run ends."""

    def reserve(self) -> Cost:
        """What the search may not spend, so that an answer can still be finished."""
        return FREE if self.state.builder.answered else self._finishing_cost

    @functools.cached_property
    def _finishing_cost(self) -> Cost:
        state = self.state
        if isinstance(state.task, AnswersInPart):
            return FREE
        return state.plan.sampler.worst(state.growth.ask(Expansion([state.tree.root])))

    def conclude(self) -> Ending:
        """The ending, with why the run stopped if it did. Each node that is still open is told why."""
        state = self.state
        state.builder.recount(state.tree.nodes[: state.first_node])
        ending = self.ending()
        for node in state.tree:
            if node.fate == "open" and node.refuted:
                Run(state).prune(node, clip(node.check.feedback, 200) if node.check else "")
            elif node.fate == "open" and not node.why:
                node.why = "the search ended before it came to this"
        halt = state.gateway.clock.halt
        if not halt:
            return ending
        rest = "No answer." if halt.error and ending.answer is None else ending.reason  # the error is the only cause
        return ending._replace(reason=f"Stopped: {halt.reason.rstrip('.')}. {rest}")


class HasLifecycle(Ability):
    @abstractmethod
    def make_lifecycle(self, state: RunState) -> Lifecycle:
        """For one run."""


def lifecycle_of(state: RunState) -> Lifecycle:
    return state.task.make_lifecycle(state) if isinstance(state.task, HasLifecycle) else Lifecycle(state)
