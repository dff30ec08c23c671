"""The task within one run of `improve`: it asks for an edit, makes a candidate of the reply, and checks that."""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Collection, Hashable, Mapping, Sequence

from thinktree.core.errors import Illegal
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task, Verdict
from thinktree.core.tree import Check, Measured, Node
from thinktree.improving.edits import imports
from thinktree.improving.edits.replies import edited, ends_inside_a_block
from thinktree.improving.locate import tracing
from thinktree.improving.locate.locator import Locator
from thinktree.improving.locate.report import Report
from thinktree.improving.measure import progress, protected, shortcut
from thinktree.improving.measure.baseline import Baseline, Observe, Stopped
from thinktree.improving.measure.commands import TIMED_OUT, Trial
from thinktree.improving.measure.evaluator import Evaluator
from thinktree.improving.problem import Problem
from thinktree.improving.prompts.files import FilePrompts
from thinktree.improving.prompts.former import FormerScorePrompts
from thinktree.improving.prompts.repair import RepairPrompts
from thinktree.improving.prompts.score import ScorePrompts
from thinktree.improving.prompts.tiny import TinyPrompts
from thinktree.improving.source import files, merging
from thinktree.improving.source.files import Version
from thinktree.runtime.sampler import digest

RECHECK_SECONDS, FEWEST_RECHECKS = 180, 3  # of whole checks on candidates that the shortcut turned down


class FileTask(Task):
    """A state is a version of the files, and an answer is its diff from the start."""

    name = "edit"
    max_depth = 8
    whole_answers = cumulative = True

    def key(self, state: Version) -> Hashable:
        return tuple(state.values())

    def show(self, state: Version) -> str:
        return ""


class Candidates(FileTask):
    def __init__(
        self,
        problem: Problem,
        evaluator: Evaluator,
        observe: Observe,
        fingerprint: str,
        capabilities: Collection[str],
        context: int | None,
    ) -> None:
        """`capabilities` and `context`, in tokens, are the model's."""
        self.problem, self.evaluator, self.commands = problem, evaluator, evaluator.commands
        self.fingerprint = fingerprint  # of the project, so that a resumed run trusts no verdict on other files
        self.versions: dict[str, Mapping[str, bytes]] = {"": problem.contents}  # by diff, the bytes of the files
        self.baseline = Baseline(evaluator, self.versions, observe, fingerprint, problem.is_to_write)
        self.locked = protected.locked(problem.start, self.baseline.command_lines)
        self._parents: dict[str, str] = {}  # by diff, that of the version that it was first made from
        self._standing: dict[str, tuple[float, set[str]]] = {}  # of each step forward: its share, and what it mends
        self._small, self._continues = "small" in capabilities, "continues" in capabilities
        self._context, self._observe = context, observe
        self.has_former_prompts = False  # under a score, in a run that an earlier release began

    @functools.cached_property
    def first_trial(self) -> Trial:
        """Of the start. An earlier release stored its output unmasked."""
        trial = self.baseline.starts[0]
        return trial._replace(output=self.evaluator.shell.mask(trial.output))

    @functools.cached_property
    def locator(self) -> Locator:
        return Locator(self.problem, self.first_trial, self.locked, self._trace)

    async def _trace(self, diff: str) -> Report | None:
        """It is stored, and a resumed run gets it back. None if the run stopped first."""
        look = functools.partial(tracing.trace, self.evaluator, self.versions[diff], self.first_trial)
        stored = await self._observe(f"{self.fingerprint} trace 1 {digest(ascii(diff))}", look)
        return Report.load(stored) if stored else None

    @functools.cached_property
    def prompts(self) -> FilePrompts | RepairPrompts:
        commands = self.commands.masked(self.evaluator.shell.mask)
        model = self._context, self._small, self._continues
        known = self.problem.goal, commands, self.first_trial, self.locked, *model
        if commands.metric:
            return FormerScorePrompts(*known) if self.has_former_prompts else ScorePrompts(*known)
        if self._small and self.locator.is_tiny:
            return TinyPrompts(*known)
        return RepairPrompts(*known, self.locator)

    def steer(self, goal: str) -> None:
        self.problem.goal = goal
        for made_for_a_goal in ("prompts", "locator"):
            vars(self).pop(made_for_a_goal, None)

    def attempt_prompt(self, node: Node) -> Prompt:
        return self.prompts.edit(node)

    def direct_prompt(self, node: Node) -> Prompt:
        return self.prompts.edit(node)

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        return self.prompts.edit(node)

    def merge_prompt(self, root: Node, nodes: Sequence[Node]) -> Prompt:
        return self.prompts.edit(nodes[0], others=nodes[1:])

    def is_cut_short(self, node: Node, reply: str) -> bool:
        return ends_inside_a_block(node.state, reply)

    def key(self, state: Version) -> Hashable:
        return tuple((path, state[path]) for path in files.changed(self.problem.start, state))

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        version = edited(node.state, reply, self.problem.scope.may_create)
        if isinstance(self.prompts, ScorePrompts):
            version = imports.completed(node.state, version)
        return self._step_to(version, node)

    def combined(self, base: Node, ours: Node, theirs: Node) -> Step | None:
        version = merging.merged(base.state, ours.state, theirs.state)
        try:
            return self._step_to(version, ours) if version else None
        except Illegal:
            return None

    def length_of(self, node: Node) -> int:
        return files.growth(node.answer or "")

    def _step_to(self, version: Version, node: Node) -> Step:
        protected.refuse_changed_tests(self.problem.start, version, self.baseline.command_lines, self.locked)
        diff = self.register(version)
        if not diff:
            raise Illegal("it goes back to the start")
        self._parents.setdefault(diff, node.answer or "")
        return Step(version, files.changes(node.state, version), answer=diff)

    def register(self, version: Version) -> str:
        """Its diff from the start, by which it can then be measured."""
        sources = self.problem.sources
        diff = files.diff(sources, version)
        self.versions.setdefault(diff, ChainMap(files.encoded(sources, version), self.problem.contents))
        return diff

    async def check(self, problem: str, answer: str) -> Verdict:
        screened = await self._screen(answer)
        if screened:
            return screened
        trial = self.baseline.judged(await self.evaluator.run(self.versions[answer]), answer)
        if trial.metric is not None:
            return Measured.of(trial.metric, trial.output[-1900:], trial.measurement())
        start = self.first_trial
        headline = "" if trial.passed else progress.headline(start, trial)
        if not trial.passed and trial.share > start.share:
            self._standing[answer] = trial.share, progress.fixed(start, trial)
        return Check(trial.share, trial.passed, headline + trial.output[len(headline) - 1900 :])

    async def _screen(self, diff: str) -> Check | None:
        """Its verdict, if the tests that failed before show that it is no better than its parent."""
        start, only = self.first_trial, self.baseline.shortcut
        if not only:
            return None
        trial = await self.evaluator.run(self.versions[diff], only=only)
        share, known = self._standing.get(self._parents.get(diff, ""), (start.share, set()))
        if not shortcut.turns_down(start, trial, known):
            return None
        if trial.code == TIMED_OUT:
            return Check(0.0, False, trial.output)
        is_level = set(progress.failing(trial)) == set(progress.failing(start)) - known
        return Check(share if is_level else 0.0, False, f"{progress.SCREENED}\n{trial.output[-1800:]}")

    async def check_screened(self, finished: Sequence[Node]) -> None:
        """A test may fail only for want of those that were left out. So before giving up, run the whole check."""
        if any(node.solved for node in finished):
            return
        screened = [node for node in finished if node.fate != "merged" and progress.is_screened(node)]
        most = max(FEWEST_RECHECKS, int(RECHECK_SECONDS / max(self.first_trial.seconds, shortcut.SLOW)))
        with contextlib.suppress(Stopped):
            for node in sorted(screened, key=lambda node: (-node.value, files.size(node.answer or "")))[:most]:
                trial = await self.baseline.measure(node.answer or "")
                if trial.passed:
                    node.check = Check(1.0, True, trial.output[-1900:])
                    node.fate, node.why = "answer", "it passes the check"
                    return

    def is_worth_revising(self, node: Node) -> bool:
        """Under a lone check, only progress is built on: a small model that edits its own failure does worse."""
        if self.commands.metric or not node.parent:
            return True
        before = node.parent.value if node.parent.check else self.first_trial.share
        # Where several tests fail, a true step shows as one, and the idle edits of a whole project would drown it.
        steps_show = bool(self.problem.scope.folders) and len(progress.failing(self.first_trial)) > 1
        return node.value > before if self._small or steps_show else node.value >= before
