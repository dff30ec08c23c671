"""The stages of a run of `improve`: measure the start, search, review and confirm the finalists, and clean up."""

import contextlib
import functools
from collections.abc import Callable

from thinktree.core.ending import Ending
from thinktree.core.errors import InputError
from thinktree.core.tree import Node
from thinktree.improving import ending, losers, steering
from thinktree.improving.candidates import Candidates
from thinktree.improving.measure import withheld
from thinktree.improving.measure.baseline import Observe
from thinktree.improving.measure.commands import may_be_a_timing, middle
from thinktree.improving.measure.finalists import Finalists
from thinktree.improving.review.needless import without_needless
from thinktree.improving.review.reviewer import Reviewer
from thinktree.improving.review.rivals import SeekingRivals
from thinktree.runtime.budget import FREE, Cost
from thinktree.runtime.lifecycle import Lifecycle
from thinktree.runtime.run import Halted, Run, Search
from thinktree.runtime.state import RunState


class Improvement(Lifecycle):
    def __init__(self, state: RunState, open_project: Callable[[str, Observe], Candidates], more_jobs: int) -> None:
        """`open_project` makes the task for one problem. It gets `more_jobs` if its score is no timing."""
        super().__init__(state)
        self._open_project, self._more_jobs = open_project, more_jobs
        self._cleanup = contextlib.ExitStack()
        self._finalists: Finalists | None = None  # once there is something to search for
        self._reviewer: Reviewer | None = None  # under a lone check
        self._without_search = ending.NOTHING_TRIED

    async def prepare(self, dry: bool = False) -> None:
        self.needs_search = False
        root = self.state.tree.root
        task = self._open_project(root.problem, self.state.world.observe_one)
        self._cleanup.callback(task.evaluator.close)
        if task.commands.metric:
            task.has_former_prompts = not await self._is_noted("prompts under a score, version 2")
        root.state = task.problem.start
        if not await self._measure_start(task, dry):
            self._without_search = ending.NOT_MEASURED
        elif task.baseline.starts[0].passed and not task.commands.metric:
            self._without_search = ending.ALREADY_PASSES
        else:
            root.metric, root.shown = task.first_trial.metric, task.first_trial.output[-2000:]
            if task.commands.metric:
                self._prepare_to_climb(task)
            else:
                await task.locator.trace([root])
            self.state.use_task(task)
            self._finalists = Finalists(task.baseline)
            self._reviewer = None if task.commands.metric else Reviewer(self.state, task)
            self.needs_search = True

    async def run(self, search: Search, judge_lone_answer: bool = False) -> None:
        seeks_rivals = await self._is_noted("seeks rivals")  # or else it ends at its first pass
        await self.prepare()
        state, task, steers = self.state, self.state.task, self.state.gateway.journal.steers
        if steers and self._without_search is ending.ALREADY_PASSES and steers[0].calls:
            raise InputError(steering.CHANGED)
        if self._without_search is ending.ALREADY_PASSES and state.gateway.journal.had_calls:
            raise InputError(  # to finish now would put an empty tree in the place of the stored one
                "The check already passes, so there is nothing to resume. "
                f"The run is left as it was: 'thinktree show {state.gateway.journal.run}' prints it."
            )
        if not self._finalists:
            return
        assert isinstance(task, Candidates)
        for calls, goal in steers:
            with steering.replaying(state, calls):
                await self._search(search, task, self._finalists, seeks_rivals)
            task.steer(goal)
            steering.go_on(state)
            if self._reviewer:
                await task.locator.trace([state.tree.root])
                self._reviewer = Reviewer(state, task)
        contenders = await self._search(search, task, self._finalists, seeks_rivals)
        latest = steering.under_latest_goal(state)
        await self._finalists.confirm(contenders, latest, functools.partial(self._tidy, task))

    async def _tidy(self, task: Candidates, node: Node) -> Node:
        """Under a lone check, the reviewer has shrunk the diff."""
        return node if self._reviewer else await without_needless(self.state, task, node)

    async def _search(self, search: Search, task: Candidates, finalists: Finalists, seeks_rivals: bool) -> list[Node]:
        """Under one goal. Returns the contenders, best first."""
        clock, finished = self.state.gateway.clock, self.state.builder.finished
        seconds_to_confirm = functools.partial(finalists.seconds_to_confirm, finished)
        with clock.holding_back(seconds_to_confirm), contextlib.suppress(Halted):
            if self._reviewer and seeks_rivals:
                await SeekingRivals(self.state).follow(search)
            else:
                await search.search(Run(self.state))
        await task.check_screened(finished)
        groups = steering.by_goal(self.state, finalists.contenders(finished))
        if self._reviewer and groups:
            with clock.holding_back(seconds_to_confirm):
                groups[0] = await self._reviewer.ordered(groups[0])
        return list(dict.fromkeys(node for group in groups for node in group))

    def ending(self) -> Ending:
        if not self._finalists:
            return self._without_search
        found = ending.ending_of(self._finalists, self.state.builder.finished, self._reviewer, self.state.tree)
        found = ending.with_the_top(found, self.state.builder.climb)
        winner = self._finalists.winner()
        if winner and winner.source not in steering.under_latest_goal(self.state):
            return found._replace(reason=f"{found.reason} It was written under an earlier goal.")
        return found

    def conclude(self) -> Ending:
        found = super().conclude()
        if self._finalists:
            losers.explain(self.state, self._finalists, self._reviewer)
        return found

    def close(self) -> None:
        self._cleanup.close()

    def reserve(self) -> Cost:
        """Every candidate is a whole answer, so none needs finishing."""
        return FREE

    def _prepare_to_climb(self, task: Candidates) -> None:
        root, starts, metric = self.state.tree.root, task.baseline.starts, task.commands.metric
        if not task.has_former_prompts:
            root.metric, root.measurement = middle(starts), starts[0].measurement(*starts[1:])
        if metric and not callable(metric) and not may_be_a_timing(metric, starts):
            task.evaluator.add_jobs(self._more_jobs)

    async def _is_noted(self, behaviour: str) -> bool:
        """A run notes a newer behaviour as it begins. One that was stored without the note goes on without it."""
        is_new = not self.state.gateway.journal.is_resumed
        found = await self.state.world.observe(behaviour, [""], lambda _: is_new)
        return bool(found.get(""))

    async def _measure_start(self, task: Candidates, dry: bool) -> bool:
        try:
            measured = await task.baseline.measure_start(dry)
        except InputError:  # a command that cannot run may only lack something
            await self._refuse_if_withheld(task)
            raise
        await self._refuse_if_withheld(task)
        return measured

    async def _refuse_if_withheld(self, task: Candidates) -> None:
        """Name the flag that is needed, if the start fails for want of something that the sandbox keeps from it."""
        commands, shell = task.commands, task.evaluator.shell
        for holdout, command, trials in (
            (False, commands.metric or commands.check, task.baseline.starts),
            (True, commands.holdout, task.baseline.held_out),
        ):
            if not trials or callable(command):
                continue
            only = None if holdout else task.baseline.shortcut
            run = functools.partial(task.evaluator.run, task.versions[""], holdout, only=only)
            look = functools.partial(withheld.missing, shell, trials[0], run)
            name = f"{task.fingerprint} withheld {holdout} {shell.access.network}"
            message = await self.state.world.observe_one(name, look)
            if message:
                raise InputError(message) from None
