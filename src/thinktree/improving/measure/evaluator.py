"""Tries versions of the files against the user's commands."""

import asyncio
import contextlib
import inspect
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from thinktree.checks.metric import last_score, measured, read_score
from thinktree.checks.printed import unit_size
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.tree import Check
from thinktree.improving.measure.commands import TIMED_OUT, Command, Commands, Trial
from thinktree.improving.measure.counts import counts
from thinktree.improving.measure.evidence import Evidence, Recorder, without_mentions
from thinktree.improving.measure.reports import FAILED, PASSED
from thinktree.improving.measure.timings import without_timings
from thinktree.improving.workspace.project import Project
from thinktree.improving.workspace.shell import Shell
from thinktree.improving.workspace.workspace import Workspace
from thinktree.runtime.processes import in_thread
from thinktree.runtime.verifier import as_check
from thinktree.sandbox.folders import TemporaryFolder

SECONDS = 60  # of one command, unless the user sets a limit


class Evaluator:
    def __init__(self, project: Project, commands: Commands, shell: Shell, jobs: int) -> None:
        self.project, self.commands, self.shell = project, commands, shell
        self._place = TemporaryFolder()
        self._slots, self._idle = asyncio.Semaphore(jobs), list[Workspace]()
        self.seconds = commands.seconds or SECONDS

    def close(self) -> None:
        self._place.cleanup()

    async def run(self, files: Mapping[str, bytes], holdout: bool = False, sample: bool = False) -> Trial:
        """The check, then any metric. The holdout stands in for the last of these. `sample` finds where it hangs."""
        check, metric, other = self.commands[:3]
        if holdout:
            check, metric = (check, other) if metric else (other, None)
        async with self._workspace() as space:
            started = time.monotonic()
            space.write(files)
            try:
                trial = Trial(True, 1.0, "")
                if check:
                    trial = await self._run(check, space, files, scores=False, sample=sample and not metric)
                if metric and trial.passed:
                    scored = await self._run(metric, space, files, scores=True, sample=False)
                    seconds = max(trial.seconds, scored.seconds)
                    trial = scored._replace(seconds=seconds, tests=trial.tests, checked=trial.checked)
                elif metric:
                    trial = trial._replace(gated=True)
            finally:
                touched = space.restore()
        return trial._replace(touched=touched, elapsed=time.monotonic() - started)

    @contextlib.asynccontextmanager
    async def _workspace(self) -> AsyncIterator[Workspace]:
        async with self._slots:
            space = self._idle.pop() if self._idle else await in_thread(self._new_workspace)
            yield space
            self._idle.append(space)

    def _new_workspace(self) -> Workspace:
        try:
            space = Workspace(self.project, Path(tempfile.mkdtemp(dir=self._place.name)))
            self.shell.prepare(space)
        except OSError as error:
            raise InputError(
                f"Cannot copy the project ({error}). Make room in {self._place.name}, or set TMPDIR."
            ) from None
        space.seal()
        return space

    async def _run(
        self, command: Command, space: Workspace, named: Collection[str], scores: bool, sample: bool
    ) -> Trial:
        started = time.monotonic()
        try:
            if callable(command):
                trial = await self._call(command, space, scores)
                trial = trial._replace(output=self.shell.mask(trial.output))
            else:
                trial = await self._execute(command, space, named, scores, sample)
        except TimeoutError:
            trial = self._timed_out()
        return trial._replace(seconds=time.monotonic() - started)

    def _timed_out(self) -> Trial:
        return Trial(False, 0.0, f"It did not finish within {self.seconds:.3g} seconds.", code=TIMED_OUT)

    async def _execute(
        self, command: str | Sequence[str], space: Workspace, named: Collection[str], scores: bool, sample: bool
    ) -> Trial:
        shell = self.shell
        recorder = Recorder(space.scratch, shell.scratch(space), [space.folder, self.project.folder], named, shell.mask)
        variables = recorder.variables(shell.environment(space), scores, self.seconds if sample else None)
        try:
            code, out, errors = await shell.run(command, space, self.seconds, variables)
        except TimeoutError:
            return self._timed_out()._replace(checked=recorder.read_hang())
        evidence = recorder.read(out, scores)
        output = f"{without_mentions(out)}\n{without_mentions(errors)}".strip()
        if scores and not code:
            return _scored(measured(last_score(out), output))._replace(scored=evidence, unit=unit_size(out))
        if scores:
            return Trial(False, 0.0, output, code=code)
        passes, tests = _counted(output, evidence)
        share = min(passes / (tests or 1), 0.99) if code else 1.0
        return Trial(not code, share, without_timings(output), code=code, tests=tests, checked=evidence)

    async def _call(self, function: Any, space: Workspace, scores: bool) -> Trial:
        async def result() -> Any:
            found = await in_thread(function, space.folder)
            return await found if inspect.isawaitable(found) else found

        try:
            found = await asyncio.wait_for(result(), self.seconds)
        except (ThinktreeError, TimeoutError):
            raise
        except (Exception, SystemExit) as error:
            return Trial(False, 0.0, f"{type(error).__name__}: {error}", code=1)
        if scores:
            return _scored(read_score(found))
        check = as_check(False if found is None else found)
        assert check
        return Trial(check.passed is True, check.value, check.feedback)


def _counted(output: str, evidence: Evidence) -> tuple[int, int]:
    """The tests that passed, and those that ran. The runner's summary goes first, but Go prints none."""
    outcomes = [*evidence.tests.values()]
    by_name = outcomes.count(PASSED), outcomes.count(PASSED) + outcomes.count(FAILED)
    return by_name if outcomes and "--- FAIL:" in output else counts(output) or by_name


def _scored(check: Check) -> Trial:
    metric = getattr(check, "metric", None)
    return Trial(metric is not None, float(metric is not None), check.feedback, metric)
